"""A table of the keys whose state a tenant has adopted. No row of another table changes."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "adoptions",
        sa.Column("former_owner", sa.String, primary_key=True),
        sa.Column("owner", sa.String, nullable=False, index=True),
    )
