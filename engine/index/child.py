"""The process in which FAISS runs when it must be kept apart from torch."""

from engine.index.isolation import serve

if __name__ == "__main__":
    serve()
