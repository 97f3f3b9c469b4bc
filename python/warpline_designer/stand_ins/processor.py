"""The base class of processor plugins."""

from .task import ConfigurableTask, DataT, TaskConfigT


class Processor(ConfigurableTask[TaskConfigT]):
    """Changes rows at the stages whose methods a subclass overrides."""

    def implements(self, method_name: str) -> bool:
        return getattr(type(self), method_name) is not getattr(Processor, method_name)

    def process_before_batch(self, data: DataT) -> DataT:
        return data

    def process_after_batch(self, data: DataT, *, current_batch_number: int | None) -> DataT:
        """`current_batch_number` counts from 0, and is `None` in a preview."""
        return data

    def process_after_generation(self, data: DataT) -> DataT:
        """The only stage that may change the number of rows."""
        return data
