import sys, json
from experiments.benchmark.race import Case, race

CASES = {
    "matmul": Case("ours.matmul", "peers.matmul"),
    "svhn_train": Case("ours.reading", "peers.reading", ("svhn_att2", 32)),
    "svhn_train_small": Case("ours.reading", "peers.reading", ("svhn_att2:small", 32)),
    "caption_train": Case("ours.captioning", "peers.captioning", (32,)),
    "beam_search": Case("ours.beam_search", "peers.beam_search", (32,)),
    "score": Case("host_cases.score", "coco_peer.score", (5000,)),
}
if __name__ == "__main__":
    for n in sys.argv[1:]:
        print(n, race(CASES[n], 1, 2), flush=True)
