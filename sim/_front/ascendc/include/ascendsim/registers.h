// Register functions. rewrite.py leaves what lies between the two marks out of a program that has no use for it.
#pragma once

#include "core/trace.h"
#include "masks.h"
#include "picks.h"
#include "reductions.h"
#include "vector.h"

#define __VEC_SCOPE__ if (const ::ascendsim::RegisterScope asc_scope{"__VEC_SCOPE__"})
// A function that takes any arguments cannot take the caller's line after them, but an object made first can.
#define asc_vf_call asc_vf_caller().template call
#define VF_CALL asc_vf_call

namespace asc_registers_begin {}

#include "registers/arithmetic.h"
#include "registers/conversions.h"
#include "registers/lanes.h"
#include "registers/loads.h"
#include "registers/masks.h"
#include "registers/stores.h"

struct asc_vf_caller {
  ascendsim::At at;
  explicit asc_vf_caller(ASC_AT) : at(at) {}
  template <auto function, class... T>
  void call(T&&... arguments) const {
    const ascendsim::RegisterScope scope(nullptr, at);
    function(arguments...);
  }
};

namespace AscendC {
using ::asc_vf_caller;
namespace MicroAPI = Reg;
}  // namespace AscendC

namespace asc_registers_end {}
