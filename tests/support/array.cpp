#include "tests/support/array.h"

namespace reel::test {

Array::Array(const Tensor& tensor) : shape(tensor.shape().begin(), tensor.shape().end()) {
  for (const auto value : tensor.to_vector<std::complex<double>>()) values.emplace_back(value);
}

Array::Array(Index sizes, const std::function<Number(const Index&)>& element)
    : shape(std::move(sizes)) {
  for_each_index(shape, [&](const Index& index) { values.push_back(element(index)); });
}

Number Array::operator()(const Index& index) const {
  int64_t at = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    at = at * shape[axis] + (shape[axis] == 1 ? 0 : index[index.size() - shape.size() + axis]);
  }
  return values.at(at);
}

Tensor Array::to_tensor() const {
  return tensor(std::vector<std::complex<double>>(values.begin(), values.end()), shape);
}

void for_each_index(const Index& shape, const std::function<void(const Index&)>& visit) {
  if (std::ranges::count(shape, 0) > 0) return;
  Index index(shape.size());
  while (true) {
    visit(index);
    int64_t axis = std::ssize(shape) - 1;
    while (axis >= 0 && ++index[axis] == shape[axis]) index[axis--] = 0;
    if (axis < 0) return;
  }
}

Index broadcast(const Arrays& arrays) {
  Index shape;
  for (const Array& array : arrays) {
    while (shape.size() < array.shape.size()) shape.insert(shape.begin(), 1);
    for (size_t back = 1; back <= array.shape.size(); ++back) {
      const int64_t size = array.shape[array.shape.size() - back];
      if (size != 1) shape[shape.size() - back] = size;
    }
  }
  return shape;
}

Index with(Index index, int axis, int64_t value) {
  index[axis] = value;
  return index;
}

Index without(Index index, int axis) {
  index.erase(index.begin() + axis);
  return index;
}

Index inserted(Index index, int axis, int64_t value) {
  index.insert(index.begin() + axis, value);
  return index;
}

}  // namespace reel::test
