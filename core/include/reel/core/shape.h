#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstdint>
#include <initializer_list>
#include <iosfwd>
#include <limits>
#include <vector>

namespace reel {

/// The most axes that a tensor can have.
inline constexpr int kMaxRank = 8;

/// An axis number; negative ones count from the end. A bool or a floating number does not convert.
struct Axis {
  template <std::integral I>
    requires(!std::same_as<I, bool>)
  constexpr Axis(I axis) : value(static_cast<int64_t>(axis)) {
    if (std::unsigned_integral<I> && value < 0) value = std::numeric_limits<int64_t>::max();
  }
  int64_t value;
};

/// One axis or several: `0`, `{0, -1}` or a vector of integers.
struct Axes {
  Axes() = delete;
  template <std::convertible_to<Axis> A>
  Axes(A axis) : values{Axis(axis)} {}
  Axes(std::initializer_list<Axis> axes) : values(axes) {}
  template <std::convertible_to<Axis> A>
  Axes(const std::vector<A>& axes) : values(axes.begin(), axes.end()) {}
  std::vector<Axis> values;
};

/// The sizes of a tensor's axes, or its strides in elements.
class Shape {
 public:
  using value_type = int64_t;
  using const_iterator = const int64_t*;

  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes) {
    for (const int64_t size : sizes) push_back(size);
  }
  Shape(const std::vector<int64_t>& sizes) {
    for (const int64_t size : sizes) push_back(size);
  }

  int size() const { return rank_; }
  bool empty() const { return rank_ == 0; }
  /// Throws if there is no such axis.
  int64_t operator[](Axis axis) const { return sizes_[position(axis)]; }
  int64_t& operator[](Axis axis) { return sizes_[position(axis)]; }
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }
  bool operator==(const Shape& other) const {
    return std::equal(begin(), end(), other.begin(), other.end());
  }

  /// Throws past kMaxRank axes.
  void push_back(int64_t size) {
    if (rank_ == kMaxRank) throw_too_many_axes();
    sizes_[rank_++] = size;
  }

 private:
  int64_t position(Axis axis) const {
    if (axis.value < -rank_ || axis.value >= rank_) throw_no_such_axis(axis);
    return axis.value < 0 ? axis.value + rank_ : axis.value;
  }
  [[noreturn]] static void throw_too_many_axes();
  [[noreturn]] void throw_no_such_axis(Axis axis) const;

  std::array<int64_t, kMaxRank> sizes_{};
  int rank_ = 0;
};

std::ostream& operator<<(std::ostream& out, const Shape& shape);

}  // namespace reel
