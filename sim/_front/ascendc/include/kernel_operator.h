// Ascend C for ascendsim. Each call only records itself; the Python module of the same topic gives it a meaning.
#pragma once

#include "ascendsim/barriers.h"
#include "ascendsim/cube_moves.h"
#include "ascendsim/debug.h"
#include "ascendsim/fixpipe.h"
#include "ascendsim/host.h"
#include "ascendsim/loads.h"
#include "ascendsim/mmad.h"
#include "ascendsim/moves.h"
#include "ascendsim/pipes.h"
#include "ascendsim/scalars.h"
#include "ascendsim/sync.h"
#include "ascendsim/system.h"
#include "ascendsim/tensors.h"
#include "ascendsim/utilities.h"
#include "ascendsim/vector.h"
