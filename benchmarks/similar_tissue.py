"""Similar tissue in other patients: label precision@5 on the GlaS images, each as a query."""

import numpy as np

from benchmarks.support import data_parser, print_header, print_row, scratch_archive, whole


def main() -> None:
    """Print a row for each encoder."""
    parser = data_parser(__doc__)
    parser.add_argument("--encoders", nargs="+", default=["resnet18", "dinov2-small"])
    args = parser.parse_args()
    glas = args.data / "glas"
    print_header("Encoder", "Label precision@5", "95% interval")
    for encoder in args.encoders:
        with scratch_archive() as archive:
            whole(archive.index(glas, labels=glas / "labels.csv", encoder=encoder))
            slides = archive.slides()
            shares = []
            for slide in slides:
                hits = archive.search(slide.path, k=5, exclude_patient=slide.patient).hits
                shares.append(
                    np.mean([archive.slide(h.slide_id).label == slide.label for h in hits])
                )
            patients = np.array([slide.patient for slide in slides])
            groups = [np.array(shares)[patients == patient] for patient in np.unique(patients)]
            rng = np.random.default_rng(args.seed)
            rounds = [
                np.concatenate(
                    [groups[g] for g in rng.integers(len(groups), size=len(groups))]
                ).mean()
                for _ in range(1000)
            ]
            low, high = np.percentile(rounds, [2.5, 97.5])
            print_row(encoder, f"{np.mean(shares):.3f}", f"{low:.2f} to {high:.2f}")


if __name__ == "__main__":
    main()
