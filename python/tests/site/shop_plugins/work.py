import duckdb
import pandas as pd
from data_designer.engine.column_generators.generators.base import (
    ColumnGeneratorCellByCell,
    ColumnGeneratorFullColumn,
    ColumnGeneratorWithModel,
    FromScratchColumnGenerator,
    GenerationStrategy,
)
from data_designer.engine.models.facade import ModelFacade
from data_designer.engine.processing.processors.base import Processor
from data_designer.engine.resources.seed_reader import FileSystemSeedReader, SeedReader

from . import config


class Slug(ColumnGeneratorCellByCell[config.SlugConfig]):
    def generate(self, data):
        words = data[self.config.source].lower().split()
        return {**data, self.config.name: "-".join(words), f"{self.config.name}_words": words}


class Share(ColumnGeneratorFullColumn[config.ShareConfig]):
    """Each text's share of its batch's letters."""

    def generate(self, data):
        lengths = data[self.config.source].str.len()
        return data.assign(**{self.config.name: lengths / lengths.sum()})


class Pitch(ColumnGeneratorWithModel[config.PitchConfig]):
    @staticmethod
    def get_generation_strategy():
        return GenerationStrategy.CELL_BY_CELL

    async def agenerate(self, data):
        model: ModelFacade = self.model
        assert self.model_config.model == "writer"
        assert self.get_model_provider_name("writer") == "local"
        data[self.config.name], _ = await model.agenerate(prompt=f"Sell {data[self.config.source]}")
        return data


class Serial(FromScratchColumnGenerator[config.SerialConfig]):
    @staticmethod
    def get_generation_strategy():
        return GenerationStrategy.FULL_COLUMN

    def generate_from_scratch(self, num_records):
        return pd.DataFrame({self.config.name: [f"S{n}" for n in range(num_records)]})

    def generate(self, data):
        return pd.concat([data, self.generate_from_scratch(len(data))], axis=1)


class LinesReader(FileSystemSeedReader[config.LinesSource]):
    output_columns = ["file", "number", "line"]  # noqa: RUF012

    def build_manifest(self, *, context):
        paths = self.get_matching_relative_paths(
            context=context, file_pattern=self.source.file_pattern, recursive=self.source.recursive
        )
        return [{"file": path} for path in paths]

    def hydrate_row(self, *, manifest_row, context):
        lines = context.fs.read_text(manifest_row["file"]).splitlines()
        return [{**manifest_row, "number": n, "line": line} for n, line in enumerate(lines)]


class SquaresReader(SeedReader[config.SquaresSource]):
    def get_dataset_uri(self):
        return "squares"

    def create_duckdb_connection(self):
        return duckdb.connect().execute(
            "CREATE TABLE squares AS SELECT range * range AS square FROM range(?)",
            [self.source.count],
        )


class Audit(Processor[config.AuditConfig]):
    def process_before_batch(self, data):
        return data.assign(line=data["line"] + "!")

    def process_after_batch(self, data, *, current_batch_number):
        return data.assign(batch=-1 if current_batch_number is None else current_batch_number)

    def process_after_generation(self, data):
        return data[data["slug"] != self.config.without]
