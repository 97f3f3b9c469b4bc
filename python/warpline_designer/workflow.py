"""A chain of datasets, each of which is seeded from the one before."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from data_designer.config.run_config import ResumeMode
from data_designer.config.seed import IndexRange, PartitionBlock, SamplingStrategy

from .errors import DataDesignerWorkflowError
from .features import copy_builder
from .workflow_results import CompositeWorkflowResults, SkippedStageResult, SkippedStageStatus
from .workflow_run import WorkflowRun
from .workflow_stage import OnSuccessCallback, Stage, check_folder_name

if TYPE_CHECKING:
    from data_designer.config.base import ProcessorConfig
    from data_designer.config.config_builder import DataDesignerConfigBuilder

    from .designer import DataDesigner

__all__ = [
    "CompositeWorkflow",
    "CompositeWorkflowResults",
    "SkippedStageResult",
    "SkippedStageStatus",
]


class CompositeWorkflow:
    """Stages that run in order, in the folders `ARTIFACTS/NAME/stage-INDEX-NAME`."""

    def __init__(self, *, name: str, data_designer: DataDesigner) -> None:
        check_folder_name(name, "a workflow")
        self.name = name
        self._designer = data_designer
        self._stages: list[Stage] = []

    def add_stage(
        self,
        name: str,
        config_builder: DataDesignerConfigBuilder,
        *,
        num_records: int | None = None,
        on_success: OnSuccessCallback | None = None,
        on_success_version: str | None = None,
        output_processors: list[ProcessorConfig] | None = None,
        output: str = "final",
        allow_empty: bool = False,
        sampling_strategy: SamplingStrategy = SamplingStrategy.ORDERED,
        selection_strategy: IndexRange | PartitionBlock | None = None,
    ) -> CompositeWorkflow:
        """Adds a copy of the builder as the last stage. By default it takes every upstream row.

        The stage hands on its dataset after `output_processors`, or with `output="processor:NAME"`
        that processor's. `on_success` gets the stage's folder, and returns a Parquet file or folder
        to hand on in its place. It is called on every run unless it has an `on_success_version`.
        """
        if any(stage.name == name for stage in self._stages):
            raise DataDesignerWorkflowError(
                f"workflow {self.name!r} already has a stage {name!r}; choose another name"
            )
        stage = Stage(
            index=len(self._stages),
            name=name,
            upstream_name=self._stages[-1].name if self._stages else None,
            builder=copy_builder(config_builder),
            num_records=num_records,
            on_success=on_success,
            on_success_version=on_success_version,
            output_processors=[it.model_copy(deep=True) for it in output_processors or []],
            output=output,
            allow_empty=allow_empty,
            sampling_strategy=sampling_strategy,
            selection_strategy=selection_strategy,
        )
        self._stages.append(stage)
        return self

    def run(
        self,
        *,
        resume: ResumeMode = ResumeMode.NEVER,
        targets: str | Collection[str] | None = None,
        rerun_from: str | None = None,
        stage_output_overrides: Mapping[str, Path | str] | None = None,
    ) -> CompositeWorkflowResults:
        """Runs the stages up to the last of `targets`, or all.

        A resuming mode reuses each unchanged stage, and rebuilds any other from the answers that
        it has; `ALWAYS` refuses one that was changed. `NEVER` asks the models anew, as do the
        stages from `rerun_from` on. `stage_output_overrides` gives Parquet to hand on for a stage.
        """
        resume = ResumeMode(resume)
        if targets is None:
            targets = [stage.name for stage in self._stages]
        names = [targets] if isinstance(targets, str) else list(targets)
        if not names:
            raise DataDesignerWorkflowError(
                f"workflow {self.name!r} has no stage to run; add one, or name one in `targets`"
            )
        stages = self._stages[: 1 + max(self._find(it, self._stages, "targets") for it in names)]

        fresh_from = 0 if resume == ResumeMode.NEVER else len(stages)
        if rerun_from is not None:
            if resume == ResumeMode.NEVER:
                raise DataDesignerWorkflowError(
                    "`rerun_from` keeps earlier stages, and `resume` is NEVER; "
                    "pass ResumeMode.IF_POSSIBLE or ResumeMode.ALWAYS"
                )
            fresh_from = self._find(rerun_from, stages, "rerun_from")
        overrides = {
            self._find(name, stages, "stage_output_overrides"): Path(path).expanduser().absolute()
            for name, path in (stage_output_overrides or {}).items()
        }
        folder = (self._designer.artifact_path / self.name).absolute()
        return WorkflowRun(self._designer, folder, resume, fresh_from, overrides).run(stages)

    def _find(self, name: str, stages: list[Stage], argument: str) -> int:
        names = [stage.name for stage in stages]
        if name not in names:
            raise DataDesignerWorkflowError(
                f"`{argument}` names {name!r}, which is no stage of this run of workflow "
                f"{self.name!r}; choose from {names}"
            )
        return names.index(name)
