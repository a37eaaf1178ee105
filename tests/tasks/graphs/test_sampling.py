import pytest
import torch
from hypothesis import given, strategies as st
from torch_geometric.utils import k_hop_subgraph, subgraph

from graphmamba.tasks.graphs.link.links import pair_keys, split_links
from graphmamba.tasks.graphs.sampling import NeighbourSampler


@given(seed=st.integers(0, 99))
def test_held_out_links_are_apart_from_training_links_and_their_negatives_are_no_links(seed):
    edges = torch.randint(40, (2, 150))
    links, keys = split_links(edges, None, 40, seed), set(pair_keys(edges[:, edges[0] != edges[1]], 40).tolist())
    joined, apart = (
        {part: pair_keys(x, 40).tolist() for part, x in each.items()} for each in (links.joined, links.apart)
    )
    assert sorted(joined["train"] + joined["val"] + joined["test"]) == sorted(keys)
    assert len(set(apart["test"]) - keys) == len(apart["test"])
    # Leaving out the test's links would tell validation of them.
    assert len(set(apart["val"]) - {*joined["train"], *joined["val"]}) == len(apart["val"])
    for part, share in (("val", 20), ("test", 10)):
        assert links.joined[part].shape == links.apart[part].shape == (2, len(keys) // share)


@given(edges=st.integers(0, 200), fanout=st.sampled_from([1, 2, 200]))
def test_a_sample_is_the_graph_that_its_nodes_induce(edges, fanout):
    index, seeds = torch.randint(50, (2, edges)), torch.tensor([7, 3])
    sample = NeighbourSampler(index, 50, [fanout, fanout])
    sample(torch.tensor([1]))
    nodes, sampled, chosen = sample(seeds)
    assert torch.equal(nodes[sampled], index[:, chosen])
    reachable = set(k_hop_subgraph(seeds, 2, index, num_nodes=50)[0].tolist())
    assert nodes[:2].tolist() == [7, 3]
    assert len(nodes) == len(set(nodes.tolist())) <= 2 * (1 + fanout + fanout**2)
    assert set(nodes.tolist()) == reachable if fanout == 200 else set(nodes.tolist()) <= reachable
    assert sorted(nodes[sampled].T.tolist()) == sorted(subgraph(nodes, index, num_nodes=50)[0].T.tolist())


def test_every_neighbour_is_equally_likely():
    sample = NeighbourSampler(torch.stack([torch.arange(1, 8), torch.zeros(7, dtype=torch.long)]), 8, [3])
    counts = torch.cat([sample(torch.tensor([0]))[0] for _ in range(700)]).bincount()
    assert counts[1:].tolist() == pytest.approx([300] * 7, abs=45)
