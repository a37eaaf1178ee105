name: autoregression
