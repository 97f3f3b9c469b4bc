import logging
import random
from collections import Counter
from typing import Annotated

from warpline import ChatReply, Column, ConfigError, Failure, Plugin, Row

log = logging.getLogger(__name__)


class Vote(Plugin):
    """Labels a text by asking a model several times, and keeps the commonest answer."""

    column_type = "vote"

    source: str
    question: str
    labels: Annotated[list[str], {"uniqueItems": True}]
    model_alias: str
    votes: Annotated[int, {"minimum": 1, "maximum": 25}] = 5

    def describe(self) -> Column:
        if len(self.labels) < 2:
            raise ConfigError("`labels` needs at least two labels to choose from")
        return Column(
            output=str,
            inputs={"text": self.source},
            side_columns={"agreement": float},
            model_aliases=[self.model_alias],
        )

    def generate(self, row: Row) -> str:
        # Every call is sent before any reply is read, so they run at once.
        ballots = [self.ask(row) for _ in range(self.votes)]
        tally = Counter[str]()
        for ballot in ballots:
            try:
                tally[ballot.json()["label"]] += 1
            except Failure as failure:
                log.warning("a vote was lost: %s", failure)
        if not tally:
            raise Failure("no vote was valid", retryable=True)
        [(label, count)] = tally.most_common(1)
        row.set_side_column("agreement", count / self.votes)
        return label

    def ask(self, row: Row) -> ChatReply:
        # Models favour the first choice, so each vote sees the labels in another order.
        labels = random.sample(self.labels, len(self.labels))
        return row.chat(
            self.model_alias,
            row.input["text"],
            system=f"{self.question} Answer in JSON, with a `label` from: {', '.join(labels)}.",
            schema={
                "type": "object",
                "properties": {"label": {"enum": labels}},
                "required": ["label"],
                "additionalProperties": False,
            },
        )
