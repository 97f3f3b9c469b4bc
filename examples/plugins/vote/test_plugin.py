import pytest

from plugin import Vote
from warpline import Failure
from warpline.testing import run

VOTE = Vote(source="review", question="Mood?", labels=["glad", "cross"], model_alias="a", votes=4)
LOST = Failure("not JSON", code="invalid_reply")


def test_the_commonest_label_wins_and_a_lost_vote_lowers_the_agreement() -> None:
    answers = [{"label": "cross"}, {"label": "glad"}, LOST, {"label": "glad"}]
    outcome = run(VOTE, {"review": "Fine, I suppose."}, chat=answers)
    assert outcome.value == "glad"
    assert outcome.side_columns == {"agreement": 0.5}


def test_a_row_without_votes_may_be_tried_again() -> None:
    with pytest.raises(Failure) as raised:
        run(VOTE, {"review": "?"}, chat=[LOST] * 4)
    assert raised.value.retryable
