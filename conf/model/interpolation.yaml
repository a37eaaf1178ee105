name: interpolation
