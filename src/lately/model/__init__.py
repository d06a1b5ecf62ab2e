"""What every method shares: its promises, the filters, the trending fill and the model file."""
