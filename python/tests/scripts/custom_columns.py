"""Orders whose columns come from Python functions, with no model."""

import asyncio
import datetime

import data_designer.config as dd
import numpy as np
import pandas as pd
from data_designer.interface import DataDesigner
from pydantic import BaseModel


class Pricing(BaseModel):
    unit_price: float
    tax: float = 0.25


class Parcel(BaseModel):
    carrier: str
    kilos: float
    stops: list[str]


@dd.custom_column_generator(required_columns=["count"], side_effect_columns=["tax", "is_bulk"])
def price(row, generator_params):
    row["price"] = np.float64(row["count"]) * generator_params.unit_price
    row["tax"] = row["price"] * generator_params.tax
    row["is_bulk"] = np.bool_(row["count"] > 4)
    return row


@dd.custom_column_generator(required_columns=["count"], side_effect_columns=["packed_at"])
async def due(row):
    await asyncio.sleep(0.001)
    row["due"] = datetime.date(2025, 5, 1) + datetime.timedelta(days=int(row["count"]))
    row["packed_at"] = datetime.datetime(2025, 4, 30, int(row["count"]))
    return row


@dd.custom_column_generator(required_columns=["due"], side_effect_columns=["lines", "note"])
def parcel(row):
    row["parcel"] = Parcel(carrier="post", kilos=1.5, stops=[row["due"].isoformat()]).model_dump()
    row["lines"] = [{"sku": "A", "count": row["count"], "size": {"cm": [1, 2]}}]
    row["note"] = "fragile" if row["count"] % 2 else None
    return row


@dd.custom_column_generator(required_columns=["count"], side_effect_columns=["boxes"])
def profile(row):
    row["profile"] = np.linspace(0, row["count"], 3)
    row["boxes"] = np.int64(row["count"] // 2)
    return row


@dd.custom_column_generator(required_columns=["price", "tax"], side_effect_columns=["band", "rank"])
def total(df):
    df["total"] = df["price"] + df["tax"]
    df["band"] = np.where(df["total"] > 10, "high", "low")
    df["rank"] = df["total"].rank().astype(int)
    return df


@dd.custom_column_generator(required_columns=["count"])
def checked(row):
    if row["count"] == 13:
        raise ValueError("nobody orders 13")
    return {**row, "checked": True, "undeclared": 1}


def orders(counts):
    builder = dd.DataDesignerConfigBuilder(model_configs=[])
    return builder.with_seed_dataset(dd.DataFrameSeedSource(df=pd.DataFrame({"count": counts})))


# Data Designer wants a provider even if no column calls one.
designer = DataDesigner(model_providers=[dd.ModelProvider(name="none", endpoint="unused")])
designer.set_run_config(dd.RunConfig(buffer_size=4))

builder = orders(range(1, 9))
builder.add_column(
    dd.CustomColumnConfig(
        name="price", generator_function=price, generator_params=Pricing(unit_price=2.0)
    )
)
for function in (due, parcel, profile):
    builder.add_column(dd.CustomColumnConfig(name=function.__name__, generator_function=function))
builder.add_column(
    dd.CustomColumnConfig(
        name="total",
        generator_function=total,
        generation_strategy=dd.GenerationStrategy.FULL_COLUMN,
    )
)
builder.add_column(dd.ExpressionColumnConfig(name="label", expr="{{ parcel.carrier }}/{{ band }}"))

designer.preview(builder, num_records=2).dataset.to_parquet("preview.parquet")
dataset = designer.create(builder, num_records=8, dataset_name="orders").load_dataset()
assert list(dataset["total"]) == [2.5 * count for count in range(1, 9)]
assert list(dataset["rank"]) == [1, 2, 3, 4] * 2
assert list(dataset["label"]) == ["post/low"] * 4 + ["post/high"] * 4
assert list(dataset["parcel"][0]["stops"]) == ["2025-05-02"]

lossy = orders(range(40)).add_column(
    dd.CustomColumnConfig(name="checked", generator_function=checked)
)
dataset = designer.create(lossy, num_records=40, dataset_name="checked").load_dataset()
assert 13 not in list(dataset["count"])
