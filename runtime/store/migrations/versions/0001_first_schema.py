"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "history",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("parent", sa.String, sa.ForeignKey("history.id"), index=True),
        sa.Column("owner", sa.String, nullable=False),
        sa.Column("item_id", sa.String, nullable=False, index=True),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("entry", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "responses",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("owner", sa.String, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False, index=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
        sa.Column("tail", sa.String, sa.ForeignKey("history.id"), index=True),
        sa.Column("input_count", sa.Integer, nullable=False),
        sa.Column("runner", sa.String),
        sa.Column("lease_until", sa.Double, nullable=False),
        sa.Column("cancel_requested", sa.Boolean, nullable=False),
        sa.Column("watched", sa.Boolean, nullable=False),
    )
    op.create_table(
        "event_batches",
        sa.Column("response_id", sa.String, sa.ForeignKey("responses.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("first_sequence", sa.Integer, primary_key=True),
        sa.Column("end_sequence", sa.Integer, nullable=False),
        sa.Column("frames", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "conversations",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("owner", sa.String, nullable=False),
        sa.Column("used_at", sa.Double, nullable=False, index=True),
        sa.Column("body", sa.LargeBinary, nullable=False),
    )
    in_conversation = sa.ForeignKey("conversations.id", ondelete="CASCADE")
    op.create_table(
        "conversation_items",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("conversation_id", sa.String, in_conversation, nullable=False, index=True),
        sa.Column("item_id", sa.String, nullable=False, index=True),
        sa.Column("entry", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "sealing_keys",
        sa.Column("id", sa.String, primary_key=True),
        sa.Column("secret", sa.String, nullable=False),
    )
