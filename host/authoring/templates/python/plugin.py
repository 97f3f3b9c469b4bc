from warpline import Column, Failure, Plugin, Row


class Rewrite(Plugin):
    """Rewrites a text in another tone."""

    column_type = "my-plugin"
    plugin_version = "0.1.0"

    source: str
    model_alias: str
    tone: str

    def describe(self) -> Column:
        return Column(output=str, inputs={"text": self.source}, model_aliases=[self.model_alias])

    def generate(self, row: Row) -> str:
        text = row.input["text"]
        if not text.strip():
            raise Failure("there is no text to rewrite")
        system = f"Rewrite the text in a {self.tone} tone."
        return row.chat(self.model_alias, text, system=system).text()
