"""Finding which of many columns a response depends on, and testing each one.

`features` turns each column into candidate regressors. `screening` picks a few columns for each
response, `spline_fit` fits the response on those, and `score_tests` gives each a p-value.
"""
