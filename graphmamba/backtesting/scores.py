"""A backtest's errors and coverage, by step of the horizon and by node."""

import pandas as pd

SHOWN = 5  # nodes


def scores_by(table: pd.DataFrame, key: str | None, levels: list[str]) -> pd.DataFrame:
    """``levels`` are the quantiles' columns, lowest first. Rows without an actual value count nowhere."""
    actual = table["actual"].astype(float)
    errors = {"mae": (table["forecast"] - actual).abs(), "rmse": (table["forecast"] - actual) ** 2}
    errors |= {"bias": table["forecast"] - actual, "seasonal_mae": (table["seasonal"] - actual).abs()}
    if levels:
        low, high = table[levels[0]], table[levels[-1]]
        errors |= {"coverage": (actual <= high) & ((actual >= low) | (len(levels) == 1)), "width": high - low}
    keys = [table[name] for name in ("variable", key) if name in table]
    groups = pd.DataFrame(errors, dtype=float).where(actual.notna()).groupby(keys or (lambda _: 0))
    scores = groups.mean().assign(rmse=lambda x: x["rmse"] ** 0.5, count=groups["mae"].count())
    return scores.reset_index(drop=not keys)


def printed(table: pd.DataFrame, by_step: pd.DataFrame, by_node: pd.DataFrame, levels: list[str]) -> str:
    scored = by_node.dropna(subset="mae")
    beaten = scored[scored["mae"] > scored["seasonal_mae"]]
    steps = by_step["step"].unique()
    shown = by_step[by_step["step"].isin([steps[0], *steps[::-1][:: -(-len(steps) // 6)]])]
    sections = {
        "Overall": scores_by(table, None, levels),
        "By step of the horizon": shown,
        f"The nodes with the largest errors; seasonal is better at {len(beaten)} of {len(scored)}": scored.nlargest(
            SHOWN, "mae"
        ),
    }
    return "\n".join(
        f"\n{title}\n" + part.to_string(index=False, float_format="{:.4g}".format) for title, part in sections.items()
    )
