"""What a tile kernel calls while it is traced."""
