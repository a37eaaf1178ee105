name: dcrnn
hidden_channels: 32
diffusion_steps: 2
