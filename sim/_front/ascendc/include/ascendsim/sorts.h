// Sorts of 8-byte records, each a score and an index.
#pragma once

#include "reductions.h"

namespace ascendsim {
using LastMerge = LastResult<1>;
}

namespace AscendC {

constexpr uint8_t MRG_SORT_ELEMENT_LEN = 4;

template <class T>
struct MrgSortSrcList {
  LocalTensor<T> src1, src2, src3, src4;
  MrgSortSrcList() = default;
  MrgSortSrcList(ASC_L<T> a, ASC_L<T> b, ASC_L<T> c, ASC_L<T> d) : src1(a), src2(b), src3(c), src4(d) {}
};

struct MrgSort4Info {
  uint16_t elementLengths[4] = {};
  bool ifExhaustedSuspension = false;
  uint16_t validBit = 0, repeatTimes = 1;
  MrgSort4Info() = default;
  MrgSort4Info(const uint16_t lengths[4], bool suspends, uint16_t validBit, uint16_t repeatTimes)
      : elementLengths{lengths[0], lengths[1], lengths[2], lengths[3]},
        ifExhaustedSuspension(suspends),
        validBit(validBit),
        repeatTimes(repeatTimes) {}
};

template <class T>
void Sort32(ASC_L<T> dst, ASC_L<T> scores, ASC_L<uint32_t> indices, int32_t repeatTime, ASC_AT) {
  ascendsim::record("Sort32", at, dst, scores, indices, repeatTime);
}

template <class T>
void MrgSort(ASC_L<T> dst, const MrgSortSrcList<T>& src, const MrgSort4Info& info, ASC_AT) {
  const int lists = info.validBit == 3 ? 2 : info.validBit == 7 ? 3 : info.validBit == 15 ? 4 : 0;
  if (!lists)
    ascendsim::fail("operand", at, "MrgSort: validBit is %d. It is 3, 7 or 15, for 2, 3 or 4 lists", info.validBit);
  const LocalTensor<T> all[] = {src.src1, src.src2, src.src3, src.src4};
  ascendsim::unit_state<ascendsim::LastMerge>().local = dst.local;
  ascendsim::record("MrgSort", at, dst, ascendsim::List(all, lists), ascendsim::List(info.elementLengths, lists),
                    info.repeatTimes, info.ifExhaustedSuspension);
}
inline void GetMrgSortResult(uint16_t& a, uint16_t& b, uint16_t& c, uint16_t& d, ASC_AT) {
  const uint64_t taken = ascendsim::LastMerge::fetch<uint64_t>("GetMrgSortResult", "MrgSort", at);
  a = taken, b = taken >> 16, c = taken >> 32, d = taken >> 48;
}
template <class T, bool isExhaustedSuspension = false>
void MrgSort(ASC_L<T> dst, const MrgSortSrcList<T>& src, const uint16_t lengths[4], uint32_t taken[4],
             uint16_t validBit, int32_t repeatTime, ASC_AT) {
  MrgSort(dst, src, MrgSort4Info(lengths, isExhaustedSuspension, validBit, repeatTime), at);
  if (!isExhaustedSuspension) return;
  uint16_t counts[4];
  GetMrgSortResult(counts[0], counts[1], counts[2], counts[3], at);
  for (int i = 0; i < 4; ++i) taken[i] = counts[i];
}

template <class T>
void Concat(LocalTensor<T>& out, ASC_L<T> src, ASC_L<T>, int32_t) {
  out = src;
}
template <class T, bool isFullSort>
void Sort(ASC_L<T> dst, ASC_L<T> scores, ASC_L<uint32_t> indices, ASC_L<T> work, int32_t repeatTime, ASC_AT) {
  if (!isFullSort) return Sort32(dst, scores, indices, repeatTime, at);
  ascendsim::record("Sort", at, dst, scores, indices, work, repeatTime);
}
template <class T>
void Extract(ASC_L<T> scores, ASC_L<uint32_t> indices, ASC_L<T> sorted, int32_t repeatTime, ASC_AT) {
  ascendsim::record("Extract", at, scores, indices, sorted, repeatTime);
}
template <class T>
constexpr uint32_t GetSortLen(uint32_t count) {
  return count * 8 / sizeof(T);
}
template <class T>
constexpr uint32_t GetSortOffset(uint32_t count) {
  return GetSortLen<T>(count);
}

}  // namespace AscendC
