"""What the CPU kernels are written with: vector types, vector maths and a threaded launcher."""
