// The main loop for packed weights beside 16-bit activations. The weights are
// lhs, and are unpacked on their way from a stage to the registers that wgmma takes them from.

#include "kernel.cuh"
#include "unpack.cuh"

namespace gemmd::device {

static_assert(kSwap && !kHasBiasGrad && kPromotedStages == 0);

// A part is one weight's share of a subtile. It is multiplied in turns of kSteps instructions.
constexpr int kParts = kSubtiles * kWeights;
constexpr int kSteps = kTileK == 64 ? 2 : 4;
constexpr int kTurns = kTileK / 16 / kSteps;

DEVICE auto& sums_of_part(Sums& sums, int part) {
  return instruction_sums(sums.products[part / kWeights], part % kWeights);
}

// A turn's codes, on their way from the stage.
using Turn = PackedFragments<kSteps>;

DEVICE Turn read_turn(const Consumer& consumer, int turn) {
  const char* stage = consumer.shared + consumer.ring.offset();
  const int weight = turn / kTurns % kWeights;
  const int line = consumer.warp_row(turn / kTurns / kWeights);
  return {[&](int k) { return LhsTile::codes(stage, weight * kTileN + line, k); },
          stage + offset_of_scales(weight), line, turn % kTurns * kSteps * 16};
}

// Two sets of fragments alternate, so one is unpacked while the other is multiplied. Where
// registers allow, the codes are read a turn ahead of that.
DEVICE void unpack_and_multiply(const Consumer& consumer, Sums& sums,
                                u32 (&fragments)[2][kSteps][4], bool releases, Barrier previous) {
  const Descriptor<RhsTile> rhs(consumer.ring.address());
  constexpr bool kReadsAhead =
      kSubtiles * kSumsInSubtile <= 32 && kConsumers * kBlocksPerMultiprocessor <= 2;
  Turn next = read_turn(consumer, 0);
#pragma unroll
  for (int turn = 0; turn < kParts * kTurns; ++turn) {
    Turn codes = next;
    if (kReadsAhead && turn + 1 < kParts * kTurns) {
      next = read_turn(consumer, turn + 1);
    }
    wgmma_wait<1>();
    if (!kReadsAhead && turn > 0) {
      codes = read_turn(consumer, turn);
    }
    if (turn == 1 && releases) {
      consumer.release(previous);
    }
    codes.unpack(fragments[turn % 2]);
    wgmma_fence();
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      wgmma(sums_of_part(sums, turn / kTurns), fragments[turn % 2][step],
            rhs.at(0, (turn % kTurns * kSteps + step) * 16), true);
    }
    wgmma_commit();
  }
}

template <bool kSumRows>
DEVICE void main_loop(Consumer& consumer, const Work& work, Sums& sums) {
  float factors[kWeights];
#pragma unroll
  for (int weight = 0; weight < kWeights; ++weight) {
    factors[weight] = Turn::factor(consumer.gemm, weight, work.tile.batch, work.tile.n());
  }
  u32 fragments[2][kSteps][4];
  Barrier previous = {};
  sums.fence<false>();
  for (int i = 0; i < work.k_blocks; ++i) {
    consumer.ring.wait_until_full();
    unpack_and_multiply(consumer, sums, fragments, i > 0, previous);
    previous = consumer.ring.empty();
    consumer.ring.advance();
  }
  consumer.finish_in_flight<false>(sums, work, previous);
#pragma unroll
  for (int part = 0; part < kParts; ++part) {
#pragma unroll
    for (float& sum : sums_of_part(sums, part)) {
      sum *= factors[part % kWeights];
    }
  }
}

}  // namespace gemmd::device
