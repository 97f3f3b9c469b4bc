from pathlib import Path

import pytest

from plugin import read_archive
from warpline import Failure


def test_each_message_becomes_a_record_of_its_own_words() -> None:
    first, second, third = read_archive(
        Path(__file__).with_name("mail").joinpath("march.mbox").read_bytes()
    )
    assert first["body"].endswith("From cold it is worst.")
    assert second["is_reply"]
    assert second["body"] == "Clean the rotor with alcohol, then bed the pads in again."
    assert third["subject"] == "Größe 54?"


def test_another_kind_of_file_fails_its_row() -> None:
    with pytest.raises(Failure):
        read_archive(b"Dear shop,")
