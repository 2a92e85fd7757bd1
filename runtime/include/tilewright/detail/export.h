#pragma once

#define TW_API __attribute__((visibility("default")))
