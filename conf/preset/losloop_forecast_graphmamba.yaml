# @package _global_
# The defaults suit Los-loop. The file stays because commands can name it.
