#include "core/tensor/geometry.h"

#include "core/fail.h"

namespace reel {

void Shape::throw_too_many_axes() {
  detail::fail("Shape", "a tensor has at most ", kMaxRank, " axes");
}

void Shape::throw_no_such_axis(Axis axis) const {
  detail::fail("Shape", "axis ", axis.value, " is out of range for shape ", *this);
}

std::ostream& operator<<(std::ostream& out, const Shape& shape) {
  out << '[';
  for (int axis = 0; axis < shape.size(); ++axis) out << (axis > 0 ? ", " : "") << shape[axis];
  return out << ']';
}

namespace detail {

int64_t element_count(const char* op, const Shape& shape) {
  int64_t count = 1;
  bool is_empty = false;
  for (const int64_t size : shape) {
    if (size < 0) fail(op, "shape ", shape, " has a negative size");
    is_empty |= size == 0;
    // In double, the product cannot overflow, and is exact up to the limit.
    if (static_cast<double>(count) * static_cast<double>(size) > kMostElements)
      fail(op, "shape ", shape, " is too large: its size overflows the limit of 2^48 elements");
    if (size > 0) count *= size;
  }
  return is_empty ? 0 : count;
}

Shape contiguous_strides(const Shape& shape) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int axis = shape.size() - 1; axis >= 0; --axis) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  return strides;
}

int resolve_axis(const char* op, Axis axis, const Shape& shape) {
  const int rank = shape.size();
  if (axis.value < -rank || axis.value >= rank) {
    fail(op, "axis ", axis.value, " is out of range for shape ", shape);
  }
  return static_cast<int>(axis.value < 0 ? axis.value + rank : axis.value);
}

Shape broadcast_shapes(const char* op, const Shape& a, const Shape& b) {
  Shape result = a.size() >= b.size() ? a : b;
  for (int back = 1; back <= std::min(a.size(), b.size()); ++back) {
    if (a[-back] != b[-back] && a[-back] != 1 && b[-back] != 1) {
      fail(op, "shapes ", a, " and ", b, " do not broadcast");
    }
    result[-back] = a[-back] == 1 ? b[-back] : a[-back];
  }
  return result;
}

bool broadcasts_to(const Shape& from, const Shape& to) {
  if (from.size() > to.size()) return false;
  for (int back = 1; back <= from.size(); ++back) {
    if (from[-back] != 1 && from[-back] != to[-back]) return false;
  }
  return true;
}

Shape broadcast_strides(const Shape& shape, const Shape& strides, const Shape& to) {
  Shape result = to;
  for (int back = 1; back <= to.size(); ++back) {
    result[-back] = back <= shape.size() && shape[-back] != 1 ? strides[-back] : 0;
  }
  return result;
}

std::optional<Shape> reshaped_strides(const Shape& shape, const Shape& strides, const Shape& to) {
  if (product(to, 0, to.size()) == 0) return contiguous_strides(to);
  // New axes are cut, from the last on, out of a run of `left` evenly spaced elements.
  Shape result = to;
  int64_t left = 1, stride = 1;
  for (int axis = to.size() - 1, from = shape.size() - 1; axis >= 0; --axis) {
    for (; left % to[axis] != 0; --from) {
      if (shape[from] == 1) continue;
      if (left == 1) stride = strides[from];
      if (strides[from] != stride * left) return std::nullopt;
      left *= shape[from];
    }
    result[axis] = stride;
    stride *= to[axis];
    left /= to[axis];
  }
  return result;
}

Shape without_axis(const Shape& shape, int axis) {
  if (axis < 0) axis += shape.size();
  Shape result;
  for (int other = 0; other < shape.size(); ++other) {
    if (other != axis) result.push_back(shape[other]);
  }
  return result;
}

Shape with_axis(const Shape& shape, int axis, int64_t size) {
  if (axis < 0) axis += shape.size() + 1;
  Shape result;
  for (int other = 0; other <= shape.size(); ++other) {
    if (other == axis) result.push_back(size);
    if (other < shape.size()) result.push_back(shape[other]);
  }
  return result;
}

Shape resized(Shape shape, int axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

int64_t product(const Shape& shape, int begin, int end) {
  int64_t count = 1;
  for (int axis = begin; axis < end; ++axis) count *= shape[axis];
  return count;
}

}  // namespace detail
}  // namespace reel
