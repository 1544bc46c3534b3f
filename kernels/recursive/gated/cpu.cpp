// Vectors run across the units. The hidden weight is packed once, and each thread then walks its
// own sequences through time with no barrier. A few at a time share each load of a weight, and hide
// the latency of each other's gates. Each has the same arithmetic in any company.
#include "core/platform/flush_subnormals.h"
#include "kernels/recursive/gated/cpu_plan.h"
#include "kernels/support/cpu/tile.h"

#define HWY_TARGET_INCLUDE "kernels/recursive/gated/cpu.cpp"
#include "kernels/support/cpu/each_target.h"

#include "kernels/support/cpu/exponentials-inl.h"
#include "kernels/support/cpu/moves-inl.h"

HWY_BEFORE_NAMESPACE();
namespace reel::detail::HWY_NAMESPACE {
namespace {

// What both directions share. The packed weight is [block of units][gate][k][unit in the block].
template <class T, GatedCell kCell>
struct Team {
  using D = hn::ScalableTag<T>;
  using V = hn::Vec<D>;
  static constexpr int64_t kWidth = hn::MaxLanes(D());
  static constexpr int kGates = gates_of(kCell), kSlopes = slopes_of(kCell);
  static constexpr int kVectors = kWidth < 16 ? 2 : 1;
  static constexpr int64_t kBlock = kVectors * kWidth;
  static constexpr bool kIsLstm = kCell == GatedCell::Lstm;
  static constexpr int kCellPlane = 2, kSumsPlane = 3, kProductsPlane = 3 + kGateSums;

  GatedShape shape;
  int64_t pitch;
  const T* packed;
  T* room;
  int64_t first, count;

  HWY_INLINE T* plane(int64_t member, int64_t number) const {
    return room + (member * GatedPlan::kPlanes + number) * pitch;
  }
  HWY_INLINE int64_t step_of(int64_t member, int64_t t) const {
    return (first + member) * shape.length + t;
  }
  HWY_INLINE int64_t state_of(int64_t member, int part) const {
    return (part * shape.batch + first + member) * shape.units;
  }

  // Units from u on, of row `row` of an array with that many in each.
  HWY_INLINE V read(const T* array, int64_t row, int64_t u) const {
    const T* at = array + row * shape.units + u;
    return u + kWidth <= shape.units ? hn::LoadU(D(), at) : load_first(D(), at, shape.units - u);
  }
  HWY_INLINE void write(V values, T* array, int64_t row, int64_t u) const {
    T* at = array + row * shape.units + u;
    if (u + kWidth <= shape.units) return hn::StoreU(values, D(), at);
    store_first(values, D(), at, shape.units - u);
  }

  // Of the vector of units from u on.
  HWY_INLINE static int64_t packed_at(int64_t units, int64_t u, int gate, int64_t k) {
    return ((u / kBlock * kGates + gate) * units + k) * kBlock + u % kBlock;
  }

  // Sets the products of some members and gates for one block of units: walker.start(gate, u),
  // plus the weights times walker.factors(member, gate, t).
  template <int kMembers, int kTogether, class Walker>
  HWY_INLINE void multiply(const Walker& walker, int64_t member, int gate, int64_t u,
                           int64_t t) const {
    constexpr int kColumns = kTogether * kVectors;
    V sums[kMembers][kColumns];
    REEL_SIMD_UNROLL
    for (int i = 0; i < kMembers * kColumns; ++i)
      sums[i / kColumns][i % kColumns] =
          walker.start(gate + i % kColumns / kVectors, u + i % kVectors * kWidth);
    const T* weights = packed + packed_at(shape.units, u, gate, 0);
    const int64_t gate_pitch = shape.units * kBlock;
    for (int64_t k = 0; k < shape.units; ++k, weights += kBlock) {
      REEL_SIMD_UNROLL
      for (int column = 0; column < kColumns; ++column) {
        V row =
            hn::Load(D(), weights + column / kVectors * gate_pitch + column % kVectors * kWidth);
        if constexpr (kMembers > 1) REEL_KEEP_IN_REGISTER(row);
        REEL_SIMD_UNROLL
        for (int i = 0; i < kMembers; ++i) {
          const V factor = hn::Set(D(), walker.factors(member + i, gate + column / kVectors, t)[k]);
          sums[i][column] = hn::MulAdd(factor, row, sums[i][column]);
        }
      }
    }
    REEL_SIMD_UNROLL
    for (int i = 0; i < kMembers * kColumns; ++i)
      hn::Store(sums[i / kColumns][i % kColumns], D(),
                plane(member + i / kColumns, kProductsPlane + gate + i % kColumns / kVectors) + u +
                    i % kVectors * kWidth);
  }

  // As many gates go together as the registers have room for.
  template <int kMembers = (kWidth == 1 ? 1 : 4), class Walker>
  HWY_INLINE void multiply_block(const Walker& walker, int64_t begin, int64_t u, int64_t t) const {
    constexpr int kRoom = (REEL_HAS_MANY_REGISTERS ? 24 : 12) / (kMembers * kVectors);
    constexpr int kTogether = kRoom >= kGates ? kGates : kRoom >= 2 && kIsLstm ? 2 : 1;
    const int64_t end = begin + (count - begin) / kMembers * kMembers;
    for (int gate = 0; gate < kGates && begin < end; gate += kTogether) {
      for (int64_t member = begin; member < end; member += kMembers)
        multiply<kMembers, kTogether>(walker, member, gate, u, t);
    }
    if constexpr (kMembers > 1) multiply_block<kMembers / 2>(walker, end, u, t);
  }

  template <class Walker>
  HWY_INLINE void multiply_all(const Walker& walker, int64_t t) const {
    for (int64_t u = 0; u < shape.units; u += kBlock) multiply_block(walker, 0, u, t);
  }
};

template <class T, GatedCell kCell>
struct Forward : Team<T, kCell> {
  using Base = Team<T, kCell>;
  using Base::kGates, Base::kSlopes, Base::kWidth, Base::kIsLstm, Base::kCellPlane,
      Base::kSumsPlane, Base::kProductsPlane, Base::packed_at;
  using Base::shape, Base::pitch, Base::count, Base::plane, Base::step_of, Base::read, Base::write;
  using typename Base::D, typename Base::V;

  Gated::Operands operands;

  // The biases of the four sums follow the weights.
  static void pack(const GatedShape& shape, int64_t pitch, const Gated::Operands& operands,
                   T* packed) {
    const int64_t units = shape.units;
    for (int gate = 0; gate < kGates; ++gate) {
      for (int64_t u = 0; u < pitch; u += kWidth) {
        for (int64_t k = 0; k < units; k += kWidth) {
          V square[kWidth];
          for (int64_t i = 0; i < kWidth; ++i)
            square[i] = load_first(
                D(),
                operands.weight.as<T>() + (gate * units + std::min(u + i, units - 1)) * units + k,
                units - k);
          transpose_square(D(), square);
          for (int64_t i = 0; i < std::min(kWidth, units - k); ++i)
            hn::Store(square[i], D(), packed + packed_at(units, u, gate, k + i));
        }
      }
    }
    T* biases = packed + pitch * units * kGates;
    std::fill_n(biases, kGateSums * pitch, T(0));
    for (int gate = 0; gate < kGates; ++gate) {
      for (int64_t u = 0; u < units && operands.input_bias != nullptr; ++u)
        biases[gate * pitch + u] = operands.input_bias.as<T>()[gate * units + u];
      for (int64_t u = 0; u < units && operands.hidden_bias != nullptr; ++u)
        biases[hidden_sum_of(kCell, gate) * pitch + u] +=
            operands.hidden_bias.as<T>()[gate * units + u];
    }
  }

  HWY_INLINE V bias(int sum, int64_t u) const {
    return hn::Load(D(), this->packed + pitch * (shape.units * kGates + sum) + u);
  }

  HWY_INLINE V start(int gate, int64_t u) const { return bias(hidden_sum_of(kCell, gate), u); }
  HWY_INLINE const T* factors(int64_t member, int /*gate*/, int64_t t) const {
    return plane(member, t & 1);
  }

  // The slopes come from the gates' values, as PyTorch's do.
  HWY_INLINE void update(int64_t member, int64_t u, int64_t t) const {
    const D d;
    const int64_t step = step_of(member, t);
    const V one = hn::Set(d, 1), last = hn::Load(d, plane(member, t & 1) + u);
    const auto fed_back = [&](int gate) HWY_ATTR {
      return hn::Load(d, plane(member, kProductsPlane + gate) + u);
    };
    const auto driven = [&](int gate) HWY_ATTR {
      return read(operands.drive.as<T>(), step * kGates + gate, u);
    };
    const auto gate_of = [&](int gate)
                             HWY_ATTR { return math::sigmoid(d, driven(gate) + fed_back(gate)); };
    const auto finish = [&](V h, auto... slopes) HWY_ATTR {
      hn::Store(h, d, plane(member, ~t & 1) + u);
      write(h, operands.y.as<T>(), step, u);
      if (operands.slopes == nullptr) return;
      write(last, operands.previous.as<T>(), step, u);
      int64_t row = step * kSlopes;
      (write(slopes, operands.slopes.as<T>(), row++, u), ...);
    };
    if constexpr (kIsLstm) {
      T* cell = plane(member, kCellPlane) + u;
      const V i = gate_of(0), f = gate_of(1), g = math::tanh(d, driven(2) + fed_back(2)),
              o = gate_of(3);
      const V kept = f * hn::Load(d, cell), added = i * g, c = kept + added,
              squashed = math::tanh(d, c), h = o * squashed;
      hn::Store(c, d, cell);
      finish(h, added * (one - i), kept * (one - f), hn::NegMulAdd(added, g, i), h * (one - o),
             hn::NegMulAdd(h, squashed, o), f);
    } else {
      const V r = gate_of(0), z = gate_of(1), recalled = r * fed_back(2);
      const V n = math::tanh(d, driven(2) + bias(2, u) + recalled), held = z * (last - n);
      const V by_n = (one - z) * hn::NegMulAdd(n, n, one);
      finish(n + held, by_n * recalled * (one - r), held * (one - z), by_n, by_n * r, z);
    }
  }

  void run() const {
    const auto planes = [](int64_t t) { return std::array{t & 1, int64_t{kCellPlane}}; };
    for (int64_t i = 0; i < count * (kIsLstm ? 2 : 1); ++i) {
      T* state = plane(i % count, planes(0)[i / count]);
      std::fill(std::copy_n(operands.initial.as<T>() + this->state_of(i % count, i / count),
                            shape.units, state),
                state + pitch, T(0));
    }
    for (int64_t t = 0; t < shape.length; ++t) {
      this->multiply_all(*this, t);
      for (int64_t member = 0; member < count; ++member) {
        for (int64_t u = 0; u < shape.units; u += kWidth) update(member, u, t);
      }
    }
    for (int64_t i = 0; i < count * (kIsLstm ? 2 : 1); ++i)
      std::copy_n(plane(i % count, planes(shape.length)[i / count]), shape.units,
                  operands.final.as<T>() + this->state_of(i % count, i / count));
  }
};

template <class T, GatedCell kCell>
struct Backward : Team<T, kCell> {
  using Base = Team<T, kCell>;
  using Base::kGates, Base::kSlopes, Base::kWidth, Base::kIsLstm, Base::kCellPlane,
      Base::kSumsPlane, Base::kProductsPlane, Base::packed_at;
  using Base::shape, Base::pitch, Base::count, Base::plane, Base::step_of, Base::read, Base::write;
  using typename Base::D, typename Base::V;

  GatedBackward::Operands operands;

  static void pack(const GatedShape& shape, int64_t pitch, const GatedBackward::Operands& operands,
                   T* packed) {
    const int64_t units = shape.units;
    for (int64_t row = 0; row < kGates * units; ++row) {
      for (int64_t u = 0; u < pitch; u += kWidth) {
        const V weights =
            u < units ? load_first(D(), operands.weight.as<T>() + row * units + u, units - u)
                      : hn::Zero(D());
        hn::Store(hn::IfThenElseZero(hn::IsFinite(weights), weights), D(),
                  packed + packed_at(units, u, static_cast<int>(row / units), row % units));
      }
    }
  }

  HWY_INLINE V start(int /*gate*/, int64_t /*u*/) const { return hn::Zero(D()); }
  HWY_INLINE const T* factors(int64_t member, int gate, int64_t /*t*/) const {
    return plane(member, kSumsPlane + hidden_sum_of(kCell, gate));
  }

  HWY_INLINE void add_products(int64_t member, int64_t u) const {
    const auto term = [&](int number) HWY_ATTR { return hn::Load(D(), plane(member, number) + u); };
    hn::Store((term(kProductsPlane) + term(kProductsPlane + 1)) +
                  (term(kProductsPlane + 2) + term(kIsLstm ? kProductsPlane + 3 : 0)),
              D(), plane(member, 0) + u);
  }

  HWY_INLINE void update(int64_t member, int64_t u, int64_t t) const {
    const D d;
    const int64_t step = step_of(member, t);
    // The hardware does not foresee rows that are read forward, one before the other.
    constexpr int64_t kAhead = 4;
    const auto chain = [&](V g, int slope) HWY_ATTR {
      prefetch(operands.slopes.as<T>(), ((step - kAhead) * kSlopes + slope) * shape.units + u);
      return hn::IfThenZeroElse(hn::Eq(g, hn::Zero(d)),
                                g * read(operands.slopes.as<T>(), step * kSlopes + slope, u));
    };
    T* carried = plane(member, kIsLstm ? kCellPlane : 0) + u;
    const V dh = hn::Load(d, plane(member, 0) + u) + read(operands.dy.as<T>(), step, u);
    const V dc = kIsLstm ? hn::Load(d, carried) + chain(dh, 4) : dh;
    REEL_SIMD_UNROLL
    for (int sum = 0; sum < kGateSums; ++sum) {
      const V g = chain(sum < 3 ? dc : dh, sum);
      hn::Store(g, d, plane(member, kSumsPlane + sum) + u);
      prefetch(operands.sums.as<T>(), ((step - kAhead) * kGateSums + sum) * shape.units + u);
      write(g, operands.sums.as<T>(), step * kGateSums + sum, u);
    }
    hn::Store(chain(dc, kSlopes - 1), d, carried);
  }

  void run() const {
    for (int64_t i = 0; i < count * (kIsLstm ? 2 : 1); ++i) {
      T* state = plane(i % count, i / count * kCellPlane);
      std::fill_n(state, pitch, T(0));
      if (operands.final != nullptr)
        std::copy_n(operands.final.as<T>() + this->state_of(i % count, i / count), shape.units,
                    state);
    }
    for (int64_t t = shape.length - 1; t >= 0; --t) {
      for (int64_t member = 0; member < count; ++member) {
        for (int64_t u = 0; u < shape.units; u += kWidth) update(member, u, t);
      }
      this->multiply_all(*this, t);
      for (int64_t member = 0; member < count; ++member) {
        for (int64_t u = 0; u < shape.units; u += kWidth) add_products(member, u);
      }
    }
    for (int64_t i = 0; i < count * (kIsLstm ? 2 : 1) && operands.initial != nullptr; ++i)
      std::copy_n(plane(i % count, i / count * kCellPlane), shape.units,
                  operands.initial.as<T>() + this->state_of(i % count, i / count));
  }
};

template <class Walker, class T, class Operands>
void walk_teams(const GatedShape& shape, const Operands& operands, T* scratch) {
  const GatedPlan plan(shape);
  Walker::pack(shape, plan.pitch, operands, scratch);
  // A range is whole groups of sequences, unless that would leave threads idle.
  const int64_t group = std::min(plan.team, ceil_div(shape.batch, max_workers())),
                groups = ceil_div(shape.batch, group);
  parallel_for(groups, grain_for(group * shape.length * plan.weight_count / 32), [&](Range range) {
    const FlushSubnormals flush;
    T* room = scratch + plan.weight_count + slot_of(range, groups) * plan.room_count;
    const int64_t end = std::min(shape.batch, range.end * group);
    for (int64_t first = range.begin * group; first < end; first += plan.team)
      Walker{{shape, plan.pitch, scratch, room, first, std::min(plan.team, end - first)}, operands}
          .run();
  });
}

template <template <class, GatedCell> class Walker, class Operands>
void walk_as(const GatedShape& shape, const Operands& operands) {
  with_floating_type(shape.dtype, [&]<class T>() {
    T* scratch = operands.scratch.template as<T>();
    if (shape.cell == GatedCell::Lstm)
      return walk_teams<Walker<T, GatedCell::Lstm>>(shape, operands, scratch);
    walk_teams<Walker<T, GatedCell::Gru>>(shape, operands, scratch);
  });
}

}  // namespace

void walk_forward(const GatedShape& shape, const Gated::Operands& operands) {
  walk_as<Forward>(shape, operands);
}
void walk_backward(const GatedShape& shape, const GatedBackward::Operands& operands) {
  walk_as<Backward>(shape, operands);
}

}  // namespace reel::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace reel::detail {

HWY_EXPORT(walk_forward);
HWY_EXPORT(walk_backward);

int64_t GatedShape::cpu_scratch_bytes() const { return GatedPlan(*this).bytes; }

void Gated::cpu(const Operands& operands) const {
  HWY_DYNAMIC_DISPATCH(walk_forward)(shape, operands);
}
void GatedBackward::cpu(const Operands& operands) const {
  HWY_DYNAMIC_DISPATCH(walk_backward)(shape, operands);
}

}  // namespace reel::detail
#endif
