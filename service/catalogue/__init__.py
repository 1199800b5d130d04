"""What `habitus models` does besides converting: downloads, int8 trials and the listing."""
