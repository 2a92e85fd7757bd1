#pragma once

/// The functions of `tile.math` that the C library lacks, each to about the precision of a double.
namespace tw::interp {

double sinPi(double x);
double cosPi(double x);
double erfInverse(double y);
double erfcInverse(double y);
/// exp(x * x) * erfc(x)
double erfcScaled(double x);
double normalCdf(double x);
double normalCdfInverse(double p);
/// The modified Bessel function of the first kind, of order 0 or 1.
double besselI(int order, double x);

}  // namespace tw::interp
