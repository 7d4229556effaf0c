"""Stand-ins for FAISS's GPU functions, for this process and for the one that tries the card."""

import os
import sys
import time

import faiss


class FakeCard:
    """Like the real ones, its indexes know no filter."""

    def __init__(self):
        self.copied, self.searches, self.wrong, self.error = [], 0, False, None
        self.functions = {
            "get_num_gpus": lambda: 1,
            "StandardGpuResources": object,
            "GpuClonerOptions": type("Options", (), {}),
            "index_cpu_to_gpu": self.index_cpu_to_gpu,
            "knn_gpu": self.knn_gpu,
        }

    def index_cpu_to_gpu(self, resources, device, index, options):
        if self.error:
            raise self.error
        self.copied.append(type(index).__name__)
        self.index = faiss.clone_index(index)
        return self

    def add(self, vectors):
        self.index.add(vectors)

    def search(self, queries, k):
        if self.error:
            raise self.error
        self.searches += 1
        return self.index.search(-queries if self.wrong else queries, k)

    def knn_gpu(self, resources, queries, bank, k, metric):
        self.index = faiss.IndexFlat(bank.shape[1], metric)
        self.add(bank)
        return self.search(queries, k)


def _abort():
    print("Faiss assertion 'err__ == cudaSuccess' failed; CUDA error 803", file=sys.stderr)
    os._exit(134)


if __name__ == "__main__":
    import runpy

    card, driver = FakeCard(), sys.argv.pop(1)
    card.wrong = driver == "wrong"
    faults = {"broken": _abort, "absent": lambda: 0, "hung": lambda: time.sleep(600)}
    vars(faiss).update(card.functions, get_num_gpus=faults.get(driver, lambda: 1))
    runpy.run_module("engine.index.gpu_trials", run_name="__main__")
