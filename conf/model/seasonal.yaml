name: seasonal
