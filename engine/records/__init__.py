"""The values that Archive takes and gives. Every layer and every face may import them."""
