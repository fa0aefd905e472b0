"""Accuracy of a text model's presets and search on labelled images, and its CPU time.

    python -m tests.benchmarks.labels DIRECTORY

DIRECTORY holds `shot/LABEL/*` (whole frames, for the preset `broadcast`), `object/LABEL/*` (crops, for
`camera`) and optionally `queries.json`, which maps each query to the file names of its correct shots.
The LABEL `none` expects no label, and images in `unlabelled` are only searched.
"""

import argparse
import json
import time
from collections import Counter
from pathlib import Path

import numpy as np
from PIL import Image

from streamseg.core.plugins import load_plugin


def embed_images(model, paths):
    vectors, cpu_seconds = {}, []
    for path in paths:
        image = np.asarray(Image.open(path).convert("RGB"))
        start = time.process_time()
        vectors[path] = model.embed_image(image)
        cpu_seconds.append(time.process_time() - start)
    print(f"CPU time: median {1000 * np.median(cpu_seconds):.0f} ms of {len(paths)} images")
    return vectors


def report_labels(classify_vector, vectors):
    predictions = {}
    for path, vector in vectors.items():
        if path.parent.name != "unlabelled":
            predictions.setdefault(path.parent.name, Counter())[classify_vector(vector).label or "none"] += 1
    for expected, counts in sorted(predictions.items()):
        print(f"  {expected}: {counts[expected]} of {counts.total()} {dict(counts)}")
    correct_count = sum(counts[expected] for expected, counts in predictions.items())
    print(f"  all: {correct_count} of {sum(counts.total() for counts in predictions.values())}")


def report_queries(model, queries, vectors):
    paths, correct_count = list(vectors), 0
    similarities = model.embed_texts(list(queries)) @ np.array(list(vectors.values())).T
    for (query, expected), index in zip(queries.items(), similarities.argmax(axis=1), strict=True):
        if paths[index].name in expected:
            correct_count += 1
        else:
            print(f"  {query!r} found {paths[index].name}")
    print(f"  correct shot first: {correct_count} of {len(queries)}, among {len(paths)} shots")


def report_accuracy(model, directory, vectors):
    for subject, preset in (("shot", "broadcast"), ("object", "camera")):
        selected = {path: vector for path, vector in vectors.items() if path.parent.parent.name == subject}
        if selected:
            print(subject)
            report_labels(model.create_classifier(model.presets[preset], subject), selected)
            if subject == "shot" and (queries_path := directory / "queries.json").exists():
                report_queries(model, json.loads(queries_path.read_text()), selected)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--descriptor", default="siglip2")
    arguments = parser.parse_args()
    if not (paths := sorted(arguments.directory.glob("*/*/*"))):
        parser.error(f"{arguments.directory} has no images in shot/LABEL or object/LABEL")
    model = load_plugin("descriptors", arguments.descriptor)().text_model
    report_accuracy(model, arguments.directory, embed_images(model, paths))


if __name__ == "__main__":
    main()
