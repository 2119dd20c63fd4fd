"""What the engine's kernel is given: the pattern that a batch's programs share, and room to work."""

from typing import Any, NamedTuple

from ibe_opt.arrays import Floats, Ints


class Structure(NamedTuple):
    """A·x + atoms(x) = b, with bounds on x. Rows are in the order of elimination, and an entry may be repeated.

    The columns are `size` probabilities, then the blocks' own variables, then from `first_slack` a slack for each
    inequality. A *side* is a bound that the barrier keeps: first each probability's 0, then any other finite one.
    """

    size: int
    first_slack: int
    # A by columns, and its entries again by rows.
    column_starts: Ints
    entry_rows: Ints
    row_starts: Ints
    row_entries: Ints
    entry_columns: Ints
    # By row: 1 if it is convex, −1 if concave, 0 if linear.
    curvature: Floats
    # By slack: the row that defines it.
    slack_rows: Ints
    # The column of each stated pair of bounds. A column may have several.
    limit_columns: Ints
    side_columns: Ints
    side_signs: Floats
    cost_columns: Ints
    # Each atom has an entry of A, for its derivative.
    atom_entries: Ints
    atom_kinds: Ints
    atom_exponents: Floats
    # The Cholesky factor of A·Aᵀ by columns, the diagonal first, and what lies left of the diagonal by rows.
    factor_starts: Ints
    factor_rows: Ints
    left_starts: Ints
    left_entries: Ints
    left_columns: Ints


class Work(NamedTuple):
    """Views of vectors, in three runs: the programs' numbers, the iterate, and scratch space."""

    # These come first, in the order of `StandardForm.numbers`.
    matrix: Any
    stated_rhs: Any
    floors: Any
    caps: Any
    center: Any
    atom_weights: Any
    atom_slopes: Any
    atom_shifts: Any
    # By column.
    x: Any
    best: Any
    cost: Any
    lower: Any
    upper: Any
    box_lower: Any
    box_upper: Any
    scale: Any
    reach: Any
    reduced: Any
    hessian: Any
    mobility: Any
    dx: Any
    # By row.
    y: Any
    rhs: Any
    residual: Any
    row_scale: Any
    dy: Any
    pivot: Any
    # By side: the distance to it, its multiplier, and the product that the two should reach.
    distance: Any
    z: Any
    weight: Any
    is_tie: Any
    inverse: Any
    target: Any
    dz: Any
    factor: Any
