import email.policy
import re
from email.message import EmailMessage
from email.parser import BytesParser
from pathlib import Path
from typing import TypedDict

from warpline import Column, Failure, Grants, Plugin, Row


class Mail(TypedDict):
    subject: str
    sender: str
    body: str
    is_reply: bool


class MailReader(Plugin):
    """Reads an mbox archive into one record for each message."""

    column_type = "mail-reader"
    plugin_version = "0.1.0"
    wanted_grants = Grants(folders=["mail"])

    source: str
    """The column that holds an archive's path within the folder `mail`."""

    def describe(self) -> Column:
        return Column(output=list[Mail], inputs={"path": self.source})

    def generate(self, row: Row) -> list[Mail]:
        archive = Path("/mail", row.input["path"]).read_bytes().replace(b"\r\n", b"\n")
        return read_archive(archive)


def read_archive(archive: bytes) -> list[Mail]:
    before, *messages = re.split(rb"(?:\A|\n\n)From .*\n", archive)
    if before.strip():
        raise Failure("the file does not start with a `From ` line, so it is no mbox archive")
    parser = BytesParser(policy=email.policy.default)
    return [read(parser.parsebytes(raw)) for raw in messages]


def read(message: EmailMessage) -> Mail:
    """The body is the plain text, without what it quotes and without its signature."""
    part = message.get_body(preferencelist=("plain",))
    text = "" if part is None else part.get_content()
    # An archive writes `>From` for a line that starts with `From`.
    lines = re.sub(r"(?m)^>(?=From )", "", text.partition("\n-- \n")[0]).splitlines()
    return Mail(
        subject=str(message.get("subject", "")),
        sender=str(message.get("from", "")),
        body="\n".join(line for line in lines if not line.startswith(">")).strip(),
        is_reply="in-reply-to" in message,
    )
