"""Agreement between estimates and the truth, as a scatter and a Bland-Altman plot."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from models.training.observations import Observation


def plot_agreement(group: Sequence[Observation], path: Path) -> None:
    """`group` holds answered numbers of one output in one cohort."""
    truth, estimate = np.array([(one.truth, one.estimate) for one in group], float).T
    figure = Figure((9, 4.4), layout="constrained")
    figure.suptitle(f"{group[0].output}: {group[0].cohort} (n = {len(group)})", parse_math=False)
    scatter, differences = figure.subplots(1, 2)

    scatter.scatter(truth, estimate, s=14, alpha=0.7)
    scatter.axline((truth.mean(),) * 2, slope=1, color="grey", linewidth=1)
    scatter.set(xlabel="Truth", ylabel="Estimate")

    error = estimate - truth
    differences.scatter((truth + estimate) / 2, error, s=14, alpha=0.7)
    for deviations, style in ((-1.96, "--"), (0, "-"), (1.96, "--")):
        level = error.mean() + deviations * error.std(ddof=1)
        differences.axhline(level, color="grey", linewidth=1, linestyle=style)
        differences.annotate(f"{level:.1f}", (1.01, level), xycoords=("axes fraction", "data"))
    differences.set(xlabel="Mean of truth and estimate", ylabel="Estimate minus truth")
    figure.savefig(path, dpi=110)
