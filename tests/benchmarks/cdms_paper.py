"""`resegment(method="cdms")` beside the CDMS paper's Table II, and the paper's ablations.

    python -m tests.benchmarks.cdms_paper DIRECTORY [--only table | ablation] [--sources SET ...]

DIRECTORY holds keck_*.npz, mad_*.npz, weiz_*.npz and ut_*.npz, with `features` (frames, dims) and `labels`
(frames,). The source is the first sequence of another set, and the number of actions is given.
"""

import argparse
from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.metrics import normalized_mutual_info_score

from streamseg.algorithms.blas import limit_blas_threads
from streamseg.algorithms.cdms import PUBLISHED_PARAMETERS, resegment
from streamseg.algorithms.cdms.published import cluster_codes, create_solver

# The paper's NMI for CDMS, by target and source.
TABLE_II = {
    "weiz": {"keck": 0.8601, "mad": 0.8375, "ut": 0.8616},
    "ut": {"keck": 0.8267, "mad": 0.8306, "weiz": 0.8288},
    "keck": {"mad": 0.7891, "weiz": 0.8213, "ut": 0.8040},
    "mad": {"keck": 0.8251, "weiz": 0.8238, "ut": 0.8238},
}
ABLATION_TARGET = "weiz"  # as in the paper's figures 11 and 12, which print no values


def load_sequences(directory, name):
    files = [np.load(path) for path in sorted(directory.glob(f"{name}_*.npz"))]
    if not files:
        raise SystemExit(f"{directory} holds no {name}_*.npz")
    return [(file["features"].astype(float), file["labels"]) for file in files]


def compute_mean_nmi(sequences, segment):
    return np.mean([normalized_mutual_info_score(y, segment(x, len(set(y)))) for x, y in sequences])


def split_equally(features, cluster_count):
    return np.arange(len(features)) * cluster_count // len(features)


def score_cdms(sequences, source, **changes):
    parameters = replace(PUBLISHED_PARAMETERS, **changes)
    return compute_mean_nmi(
        sequences, lambda x, count: resegment(x, count, source=source, method="cdms", parameters=parameters)
    )


def print_table(datasets, source_names):
    print("| Target | Source | Paper | Ours | Difference | Equal parts |\n|---|---|---|---|---|---|")
    for target, row in TABLE_II.items():
        baseline = compute_mean_nmi(datasets[target], split_equally)
        for source in filter(source_names.__contains__, row):
            paper, nmi = row[source], score_cdms(datasets[target], datasets[source][0])
            print(f"| {target} | {source} | {paper:.3f} | {nmi:.3f} | {nmi - paper:+.3f} | {baseline:.3f} |")


def print_ablation(sequences, source, source_name):
    def print_row(name, nmi):
        print(f"| {name} | {nmi:.3f} |")

    print(f"\n| Variant ({ABLATION_TARGET} from {source_name}) | NMI |\n|---|---|")
    print_row("Paper, Table II", TABLE_II[ABLATION_TARGET][source_name])
    solved = [(create_solver(*source, x, PUBLISHED_PARAMETERS).solve(), y) for x, y in sequences]
    for name, layers in {"All layers": slice(3), "First layer": slice(1), "Last layer": slice(2, 3)}.items():
        print_row(name, compute_mean_nmi([(codes[layers], y) for codes, y in solved], cluster_codes))
    for weight in ("temporal", "consistency", "diversity"):
        print_row(f"`{weight}=0`", score_cdms(sequences, source, **{weight: 0}))
    # The labels keep their order, so the features say nothing about them and only smoothing can score.
    rng = np.random.default_rng(0)
    print_row("Shuffled features", score_cdms([(rng.permutation(x), y) for x, y in sequences], source))
    print_row("Equal parts", compute_mean_nmi(sequences, split_equally))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--only", choices=["table", "ablation"])
    parser.add_argument("--sources", nargs="+", choices=list(TABLE_II), default=list(TABLE_II))
    args = parser.parse_args()
    datasets = {name: load_sequences(args.directory, name) for name in TABLE_II}
    with limit_blas_threads():
        if args.only != "ablation":
            print_table(datasets, args.sources)
        if args.only != "table":
            for name in filter(args.sources.__contains__, TABLE_II[ABLATION_TARGET]):
                print_ablation(datasets[ABLATION_TARGET], datasets[name][0], name)


if __name__ == "__main__":
    main()
