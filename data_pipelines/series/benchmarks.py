"""The public benchmarks of series, in the units of their files."""

import json
import pickle
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile
from zlib import error as ZlibError

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from data_pipelines.downloads import RawFile, fetch, github_url
from data_pipelines.errors import DataError
from data_pipelines.graphs.splits import PARTS
from data_pipelines.series.edges import edges_by_step, edges_from_index, edges_from_matrix, no_edges
from data_pipelines.series.series import Edges, Places, Series
from data_pipelines.series.steps import future_times
from data_pipelines.series.withheld import WithheldSeries

_TGCN = ("lehaifeng/T-GCN", "219a2346f5bf68d54d91a948e7a41a08f9edc46b")
_TEMPORAL = ("benedekrozemberczki/pytorch_geometric_temporal", "adefe44265ad8faf239fd6cf3b59b95ca3ee60aa")
_UCTB = ("uctb/Urban-Dataset", "87e33c91439dbd1543e143413baad030b558cde7")
_RESLSTM = ("JinleiZhangBJTU/ResNet-LSTM-GCN", "78b257bb362d1d0b48bce6fda6250ed67b2e8381")
_PRISTI = ("LMZZML/PriSTI", "8ba37cc1a84cf706e767ae071101b3f02c921c9a")
_SHA256 = {
    "pm25_ground.txt": "8f77b738ae4c50621705a308e606e6229564ad7ad20358986bd6031355f0ab5f",
    "pm25_missing.txt": "3f991eab5bbc5e644e61360e6b71ce45179c86cf650b3bb9a53771d8f9953fe3",
    "pm25_latlng.txt": "a7423dafe4ecdec5ba04b4b6b047a53df1b9c04aed0a2957f1c698761715d7c1",
    "Pedestrian_Melbourne.zip": "d8c94234dd64ead84813e0cb6a5a99a785f898b0dacee8bbca77119ff757e32e",
    "in_15min.csv": "f4dd5329fddb7bb6ccca823092d4b5672dfc434f4f682ec2c64970a0f795a3e8",
    "adjacency.csv": "4f91efa682c91c56994554745ca9c5c82142c48a54022bcc916be48e56dbc2ad",
    "los_speed.csv": "7b732d86ae32b2930595becba28aff39dacbfb2197e250fc0332e1744ce2cbf4",
    "los_adj.csv": "7a6eb41e10677992b5af50f5ab187c6c05c5c3a92cb973950cfddbf857361e76",
    "chickenpox.json": "724b48cfb274b2ecbb855bdb99b970b5ef9dd3671694fa477435dc1e08293735",
    "england_covid.json": "497056cc4585b58951fd5cd17554fe0c535f68ea0c907a5b5727ae30e3913450",
    "montevideo_bus.json": "37d9c6286d474077b5c05173c1570c4da42c387013116daa8862c7a6cab86a75",
    "pedalme_london.json": "8c42b893441901fb805c4f0f937543d5bb9297884ac3dec7622a3e9f7c35a79b",
    "twitter_tennis_rg17.json": "1f9c3501a96881bbc26c899483c3fce73f36081f2df29d91fcd33c6dc4edf9c8",
}
_BOX = "https://anl.app.box.com/shared/static"
_METR_LA = RawFile("METR-LA.zip", f"{_BOX}/plgsv3te0akmqluiuqva34su60nn93c2", None)
_PEMS_BAY = RawFile("PEMS-BAY.zip", f"{_BOX}/7ealcaw862pm12sglyt5g71743eu7s5l", None)


def losloop() -> Series:
    """One week of speeds, in miles an hour, at 207 Los Angeles loop detectors (Zhao et al., 2020)."""
    readings, links = _fetch("losloop", _TGCN, *(f"T-GCN/T-GCN-PyTorch/data/los_{x}.csv" for x in ("speed", "adj")))
    speeds, edges = pd.read_csv(readings), edges_from_matrix(np.loadtxt(links, delimiter=","))
    return _series(speeds, ["speed"], edges, speeds.columns, pd.Timestamp("2012-03-01"), "5min")


def melbourne() -> Series:
    """22 months of hourly counts at 55 pedestrian sensors (City of Melbourne), with their places but no edges."""
    [path] = _fetch("melbourne", _UCTB, "Public_Datasets/Pedestrian/60_minutes/Pedestrian_Melbourne.zip")
    # A pickle can run code. fetch has checked that this one is the published file, which holds only arrays and lists.
    with ZipFile(path) as archive:
        data = pickle.loads(archive.read("Pedestrian_Melbourne.pkl"))["Node"]
    counts, sensors = np.array(data["TrafficNode"], dtype=np.float64), data["StationInfo"]
    counts[counts < 0] = np.nan
    names = [sensor[4] for sensor in sensors]
    series = _series(counts, ["pedestrians"], no_edges(), names, pd.Timestamp("2021-01-01"), "h")
    return replace(series, places=_places(path.name, [sensor[2:4] for sensor in sensors]))


def aqi36() -> WithheldSeries:
    """A year of hourly PM2.5 at 36 stations in Beijing (Yi et al., 2016), split as by Cini et al. (2022).

    March, June, September and December test. A tenth of the other steps validate: those just before these months.
    """
    paths = _fetch("aqi36", _PRISTI, *(f"data/pm25/SampleData/pm25_{x}.txt" for x in ("missing", "ground", "latlng")))
    gappy, whole, stations = (pd.read_csv(path, index_col=0) for path in paths)
    series = _series(gappy, ["pm25"], no_edges(), gappy.columns, pd.Timestamp(gappy.index[0]), "h")
    tested = np.asarray(pd.DatetimeIndex(series.times).month % 3 == 0)
    part, validated = tested * PARTS.index("test"), (~tested).sum() // 10 // 4
    for start in np.flatnonzero(tested[1:] & ~tested[:-1]) + 1:
        part[start - validated : start] = PARTS.index("val")
    withheld = torch.tensor(whole.where(gappy.isna()).to_numpy(np.float32))[:, :, None]
    series = replace(series, places=_places(paths[2].name, stations.loc[gappy.columns.astype(int)]))
    return WithheldSeries(**vars(series), part=torch.from_numpy(part), withheld=withheld)


def beijing_metro() -> Series:
    """Entries at 276 stations in steps of 15 minutes, 72 a day on 25 working days (Zhang et al., 2020).

    The file has no times. The paper gives them: 05:00 to 23:00, in the five weeks from 29 February 2016.
    """
    paths = _fetch("beijing_metro", _RESLSTM, "data/inflowdata/in_15min.csv", "adjacency.csv")
    entries, links = (np.loadtxt(path, delimiter=",") for path in paths)
    start, period = pd.Timestamp("2016-02-29 05:00"), "15min open Mon-Fri 05:00-22:45"
    return _series(entries.T, ["entries"], edges_from_matrix(links), start=start, period=period)


def chickenpox() -> Series:
    """Ten years of weekly chickenpox figures in 20 Hungarian counties (Rozemberczki et al., 2021).

    The file is already standardised over all weeks, those of the test period included.
    """
    data = _temporal_json("chickenpox.json")
    edges = edges_from_index(np.transpose(data["edges"]))
    return _series(data["FX"], ["cases"], edges, _names(data), pd.Timestamp("2005-01-03"), "7D")


def pedalme() -> Series:
    """35 weeks of bicycle deliveries in 15 parts of London. The file is already standardised."""
    data = _temporal_json("pedalme_london.json")
    return _series(data["X"], ["deliveries"], edges_from_index(np.transpose(data["edges"]), data["weights"]))


def montevideo_bus() -> Series:
    """Hourly boardings at 675 bus stops in October 2020. An edge's weight is its length by road."""
    data = _temporal_json("montevideo_bus.json")
    stops = {node["bus_stop"]: position for position, node in enumerate(data["nodes"])}
    edges = edges_from_index(
        [[stops[link[end]] for link in data["links"]] for end in ("source", "target")],
        [link["weight"] for link in data["links"]],
    )
    boardings = np.transpose([node["y"] for node in data["nodes"]])
    return _series(boardings, ["passengers"], edges, stops, pd.Timestamp("2020-10-01"), "h")


def england_covid() -> Series:
    """Daily cases in 129 English regions, with each day's travel as its edges (Panagopoulos et al., 2021)."""
    data = _temporal_json("england_covid.json")
    pairs, travellers = data["edge_mapping"]["edge_index"], data["edge_mapping"]["edge_weight"]
    days = map(str, range(data["time_periods"]))
    edges = edges_by_step([edges_from_index(np.transpose(pairs[day]), travellers[day]) for day in days])
    # The 61 days end on 12 May 2020.
    return _series(data["y"], ["cases"], edges, start=pd.Timestamp("2020-03-13"), period="D")


def twitter_tennis() -> Series:
    """Mentions of 1,000 accounts during Roland-Garros 2017, in 120 snapshots (Béres et al., 2018).

    A step holds one snapshot's mentions, its graph, and the nodes' degree and transitivity in that graph. So
    horizon 1 is PyG Temporal's task, though in counts where its loader takes ``log(1 + count)``.
    """
    data = _temporal_json("twitter_tennis_rg17.json")
    snapshots = [data[str(step)] for step in range(data["time_periods"])]
    values = [np.column_stack([each["y"], each["X"]]) for each in snapshots]
    edges = [edges_from_index(np.transpose(each["edges"]), each["weights"]) for each in snapshots]
    return _series(values, ["mentions", "degree", "transitivity"], edges_by_step(edges), _names(data))


def metr_la() -> Series:
    """Four months of speeds at 207 Los Angeles loop detectors (Li et al., 2018). A zero is missing."""
    return _traffic_archive("metr_la", _METR_LA, "", pd.Timestamp("2012-03-01"))


def pems_bay() -> Series:
    """Six months of speeds at 325 Bay Area detectors (Li et al., 2018). A zero is missing."""
    # Its rows skip the hour that the clocks skipped in March, so they are even only in their time zone.
    start = pd.Timestamp("2017-01-01", tz="America/Los_Angeles")
    return _traffic_archive("pems_bay", _PEMS_BAY, "pems_", start)


def _traffic_archive(folder: str, file: RawFile, prefix: str, start: pd.Timestamp) -> Series:
    path = fetch(folder, [file]) / file.name
    try:
        with ZipFile(path) as archive:
            matrix = np.load(archive.open(f"{prefix}adj_mat.npy"), allow_pickle=False)
            readings = np.load(archive.open(f"{prefix}node_values.npy"), allow_pickle=False)
        if readings.ndim != 3 or matrix.shape != (readings.shape[1],) * 2:
            raise ValueError(f"its arrays have the shapes {readings.shape} and {matrix.shape}")
    except (BadZipFile, EOFError, KeyError, ValueError, ZlibError) as error:
        raise DataError(
            f"{path} is not the published archive ({error}). Delete it to have it downloaded again, "
            f"or replace it with {file.url}"
        ) from error
    speeds = readings[:, :, 0]  # The other channel is the time of day.
    speeds[speeds == 0] = np.nan
    return _series(speeds, ["speed"], edges_from_matrix(matrix), start=start, period="5min")


def _fetch(folder: str, repository: tuple[str, str], *paths: str) -> list[Path]:
    """The files at ``paths`` of a repository and its commit."""
    files = [RawFile(name := Path(path).name, github_url(*repository, path), _SHA256[name]) for path in paths]
    place = fetch(folder, files)
    return [place / file.name for file in files]


def _temporal_json(name: str) -> dict[str, Any]:
    return json.loads(_fetch("pgt", _TEMPORAL, f"dataset/{name}")[0].read_bytes())


def _places(source: str, coordinates: ArrayLike) -> Places:
    degrees = torch.from_numpy(np.array(coordinates, dtype=np.float64, order="C"))
    return Places(source, ((degrees - degrees.mean(0)) / degrees.std(0)).float(), degrees, True)


def _names(data: dict[str, Any]) -> list[str]:
    return sorted(data["node_ids"], key=data["node_ids"].get)


def _series(
    readings: ArrayLike,
    variables: list[str],
    edges: Edges,
    nodes: Iterable[object] | None = None,
    start: pd.Timestamp | None = None,
    period: str | None = None,
) -> Series:
    """The first variable is the target. Nodes without names, and steps without a calendar, are numbered."""
    values = torch.from_numpy(np.atleast_3d(np.array(readings, dtype=np.float32, order="C"))).contiguous()
    steps, count, _ = values.shape
    times: pd.Index = pd.RangeIndex(steps)
    if start is not None and period is not None:
        times = pd.DatetimeIndex([start]).append(future_times(start, period, steps - 1))
    names = tuple(map(str, range(count) if nodes is None else nodes))
    return Series(values, names, tuple(variables), 1, times, period or 1.0, edges)
