#pragma once

#include <tilewright/access_report.h>
