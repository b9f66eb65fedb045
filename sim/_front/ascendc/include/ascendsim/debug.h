// Looking into a kernel as it runs.
#pragma once

#include "tensors.h"

namespace AscendC {

using ::ascendsim_printf;

inline void Trap(ASC_AT) { ascendsim::fail("assert", at, "the kernel stops itself with Trap"); }
inline void PrintTimeStamp(uint32_t) {}

template <class Tensor>
void DumpTensor(const Tensor& tensor, uint32_t tag, uint32_t count, const ShapeInfo& shape = {}, ASC_AT) {
  ascendsim::read<int>("DumpTensor", at, tensor, tag, count, shape.shapeDim ? shape.shape[shape.shapeDim - 1] : 0);
}
template <class Tensor>
void DumpAccChkPoint(const Tensor& tensor, uint32_t tag, uint32_t offset, uint32_t count, ASC_AT) {
  DumpTensor(tensor[offset], tag, count, {}, at);
}

}  // namespace AscendC

template <class T>
void asc_dump(const T* pointer, uint32_t tag, uint32_t count, ASC_AT) {
  if (ascendsim::is_on_chip(pointer)) {
    AscendC::DumpTensor(AscendC::LocalTensor<T>(ascendsim::local_at(uint64_t(pointer), at)), tag, count, {}, at);
  } else {
    AscendC::DumpTensor(ascendsim::global_at(pointer), tag, count, {}, at);
  }
}
#define asc_dump_gm asc_dump
#define asc_dump_ubuf asc_dump
#define asc_dump_l1buf asc_dump
#define asc_dump_cbuf asc_dump
