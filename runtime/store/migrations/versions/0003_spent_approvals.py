"""A table of the approvals that have run their call. No row of another table changes."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.create_table(
        "spent_approvals",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("spender", sa.String, nullable=False),
        sa.Column("spent_at", sa.Double, nullable=False, index=True),
    )
