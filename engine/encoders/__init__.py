"""Image encoders: one table of models, giving window embeddings and dense feature maps."""
