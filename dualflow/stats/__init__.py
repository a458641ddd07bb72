"""Statistical methods on plain arrays, each written once. Time runs along the last axis.

A *stretch* is a run of rows without a break in time. The array `first` gives, for each row, the
row at which its stretch begins.
"""
