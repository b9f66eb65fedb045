// Shapes, strides and coordinates as tuples, which may be nested.
#pragma once

namespace ascendsim {

template <size_t axis = 0, class Coord, class Stride>
constexpr int64_t offset_of(const Coord& coord, const Stride& stride) {
  if constexpr (std::is_arithmetic_v<Coord>) {
    return int64_t(coord) * stride;
  } else if constexpr (axis == std::tuple_size_v<Coord>) {
    return 0;
  } else {
    return offset_of(std::get<axis>(coord), std::get<axis>(stride)) + offset_of<axis + 1>(coord, stride);
  }
}

}  // namespace ascendsim

namespace AscendC {

#define ASC_TUPLE(Name)                                \
  template <class... T>                                \
  using Name = std::tuple<T...>;                       \
  template <class... T>                                \
  constexpr Name<T...> Make##Name(const T&... items) { \
    return {items...};                                 \
  }
ASC_TUPLE(Shape)
ASC_TUPLE(Stride)
ASC_TUPLE(Coord)

template <class ShapeType, class StrideType>
class Layout {
 public:
  constexpr Layout(const ShapeType& shape = {}, const StrideType& stride = {}) : shape_(shape), stride_(stride) {}
  constexpr const ShapeType& GetShape() const { return shape_; }
  constexpr const StrideType& GetStride() const { return stride_; }
  template <class CoordType>
  constexpr auto operator()(const CoordType& coord) const {
    return ascendsim::offset_of(coord, stride_);
  }

 private:
  ShapeType shape_;
  StrideType stride_;
};

template <class ShapeType, class StrideType>
constexpr Layout<ShapeType, StrideType> MakeLayout(const ShapeType& shape, const StrideType& stride) {
  return {shape, stride};
}

}  // namespace AscendC
