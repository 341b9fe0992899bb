"""In a CUDA graph our kernels start beside the kernel before them, and must see all it writes."""

import pytest

import gemmd

torch = pytest.importorskip("torch")
triton = pytest.importorskip("triton")
tl = pytest.importorskip("triton.language")

from gemmd.torch import accelerate

pytestmark = pytest.mark.gpu
WIDTH = 2048


@triton.jit
def _copy_from_the_end(to, source, count):
    for done in range(0, count, 128):
        left = count - 1 - done - tl.arange(0, 128)
        places = tl.program_id(0) * count + left
        tl.store(to + places, tl.load(source + places, left >= 0), left >= 0)


def copy_slowly(to, source, **options):
    """One block does it all, which leaves the rest of the GPU to the next kernel."""
    _copy_from_the_end[(1,)](to, source, to.numel(), **options)


def ones(*shape):
    return torch.ones(shape, dtype=torch.bfloat16, device="cuda")


def captured(work):
    for _ in range(2):
        work()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        result = work()
    return graph, result


def assert_each_replay_sums(source, work):
    graph, result = captured(work)
    for value in range(1, 9):
        source.fill_(value)
        graph.replay()
        assert result.unique().tolist() == [WIDTH * value]


@pytest.mark.parametrize("cooperative", [False, True])
@pytest.mark.parametrize("tokens", [1, 64, 512])
def test_a_product_sees_the_input_that_the_kernel_before_wrote(tokens, cooperative):
    x, source, weight = ones(tokens, WIDTH), ones(tokens, WIDTH), ones(WIDTH, WIDTH)

    def work():
        copy_slowly(x, source, launch_cooperative_grid=cooperative)
        return gemmd.matmul(x, weight.T, constant_b=True)

    assert_each_replay_sums(source, work)


def test_so_does_one_with_packed_weights():
    x, source = ones(8, WIDTH), ones(8, WIDTH)
    codes = torch.full((WIDTH, WIDTH), 9, dtype=torch.uint8, device="cuda")  # Less the zero, 8.
    weight = gemmd.pack(codes, ones(WIDTH // 128, WIDTH), dtype="int4")

    def work():
        copy_slowly(x, source)
        return gemmd.matmul(x, weight, constant_b=True)

    assert_each_replay_sums(source, work)


def test_so_does_an_urgent_one_on_a_branch_after_more_blocks_than_the_gpu_holds():
    x, source, weight = ones(16384, WIDTH), ones(16384, WIDTH), ones(8192, WIDTH)
    busy, branch = ones(64, WIDTH), torch.cuda.Stream(priority=-1)

    def work():
        trunk = torch.cuda.current_stream()
        _copy_from_the_end[(len(x),)](x, source, WIDTH, num_warps=32)
        branch.wait_stream(trunk)
        with torch.cuda.stream(branch):
            first = gemmd.matmul(x[-64:], weight.T, constant_b=True)
        copy_slowly(busy, weight)
        second = gemmd.matmul(x[-8:], weight.T, constant_b=True)
        trunk.wait_stream(branch)
        return torch.cat([first, second])

    assert_each_replay_sums(source, work)


@torch.no_grad()
def test_a_layer_sees_a_write_to_its_weight_that_no_version_counts():
    layer = accelerate(torch.nn.Linear(WIDTH, WIDTH, bias=False).cuda().bfloat16())
    x, source = ones(8, WIDTH), ones(WIDTH, WIDTH)

    def work():
        copy_slowly(layer.weight.data, source)
        return layer(x)

    assert_each_replay_sums(source, work)


@pytest.mark.parametrize("tokens", [8, 48])
def test_an_expert_layer_repeats_its_bits_under_the_routing_just_written(tokens):
    x = torch.randn_like(ones(tokens, WIDTH))
    gate, up = torch.randn_like(ones(2, 32, 256, WIDTH)).mT / 32
    down = torch.randn_like(ones(32, WIDTH, 256)).mT / 16
    routings = [torch.rand(tokens, 32, device="cuda").topk(8).indices for _ in range(3)]
    ids, source, weights = routings[0].clone(), routings[0].clone(), ones(tokens, 8)

    def layer(ids):
        return gemmd.experts(x, gate, up, down, ids, weights)

    def work():
        copy_slowly(ids, source)
        return layer(ids)

    expected = [layer(routing) for routing in routings]
    graph, result = captured(work)
    for replay in range(300):
        source.copy_(routings[replay % 3])
        graph.replay()
        assert torch.equal(result, expected[replay % 3])
