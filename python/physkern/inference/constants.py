"""Every number that steers the automatic settings, with its reason.

Costs and gains are in units of −2 log probability. Lengths are in widths of the bounding box, frequencies in turns per
width, and variances in units of the noise variance over the count of rows, at which the rows decide half of a wave.
"""

import math

# Priors. Each pair is the centre and the spread of a normal law for the logarithm.

LENGTH = (math.log(0.4), 1.5)  # a field varies across its domain, but features a twentieth as wide are no surprise
ORDER = (math.log(3.0), 1.0)  # Matérn's ν: from terrain, near 0.5, to the analytic solutions of an equation
ORDER_RANGE = (0.3, 40.0)  # below it a field is all but noise, and above it the spectrum is Gaussian anyway
SLANT_SPREAD = 0.5  # of a shear, not of its logarithm; 1 is about 45 degrees, which a few sensors could fake
SOBOLEV_ORDER_COST = 3.0  # too smooth a prior errs far worse between and beyond the rows than too rough a one
SOBOLEV_ORDERS = 4  # that are tried, from the least allowed

# A belief's strength is the log of how far it narrows what the spectrum alone allows.
LIKELY_STRENGTH = math.log(2e3)
TRUST = 1.0  # the cost of each unit of strength below that: the user stated the equation for a reason
DOUBT = 0.6  # the cost of each unit above it, which leaves room for an error that the rows are just unable to see

# Rows on a boundary or a few sensors cannot refute an equation elsewhere, however simple a field they would allow.
# A fit that obeys it may leave this much more noise variance, times the squared share of the domain far from rows.
UNTESTED_NOISE = 0.5
UNTESTED_GAP = 0.15  # what counts as far; or three spacings of as many rows spread evenly, if that is more
IGNORED = 0.3  # a residual, over the size of the equation's terms, from which a fit counts as ignoring it
FIRST_SIGNAL = 100.0  # the first guess of the readings' variance over that of their noise
STRONG_START = math.log(1e8)  # where the rows cannot test a belief, it stays about this strong
# The cost of each unit by which the log variance on a face exceeds that of the readings, and where it levels off, since
# an equation can make a field grow by any factor beyond the rows.
EXCESS = (2.0, 6.0)
LEFT_BY_FACES = -2.0  # the log of the share of the readings' variance that exact solutions likely leave to other waves

# A further component, or the averaged residual, must repay the search for it. A line also pays for its frequency.
COMPONENT_COST = 8.0
LINE_ORDER = 8.0  # nearly Gaussian
LONGEST_LINE = 0.55  # a narrower line would fall between the frequencies of the torus

# Patches, which hold detail that only one place has.
FEWEST_PATCH_ROWS = 10  # with fewer, a patch could pass a blunder off as a feature
WIDEST_PATCH = 0.35  # as a radius; a wider one is a second scale
PATCH_SPREAD = 1.4  # its radius, over the distance within which those rows lie; it fades out well before its edge
PATCH_COST = 30.0  # it leaves the rest of the field calm, where such features may lie unseen, so it must be decisive
PATCH_LENGTH = math.log(0.15)  # to start with, in its own width
PATCH_REACH = {1: 12.5, 2: 5.5, 3: 3.1}  # its first modes
PATCH_ODDS = 3.0  # against a strain as large by chance, at which a patch is scored

# A source or a condition shows what detail the field has, where the rows may show none. A spectrum is fitted to it.
GIVEN_ACCURACY = 0.02  # of the spread of its values
GIVEN_TRUST = math.log(1e5)  # of strength; whoever gives that detail expects the equation to carry it beyond the rows
GIVEN_POINTS = 3000  # at which a source is read
GIVEN_FUNCTIONS = 1400  # that follow them; it leaves room for the rows' own, within the exact evidence
FEWEST_GIVEN = 12  # points; fewer show no spectrum
ANCHORED_SIZE = 0.5  # how far the rows may then move its log variance
ANCHORED_SHAPE = 0.2  # and its other parameters

# Errors of the readings. Pairs and spreads are those of normal priors on logarithms.
SHARED_VARIANCE = (0.0, 2.0)  # of an offset or a drift, over that of the independent noise
STATION_VARIANCE = (0.0, 5.0)  # the same for repeats at a station, whose scatter says little of what they share
MEMORY = (math.log(4.0), 1.0)  # of a drift, in steps; a much longer one is an offset, and a much shorter one is noise
SHARED_COST = -2.0  # real sensors have such errors, so they stay unless the rows refute them
DRIFT_MARGIN = 20.0  # by which a first guess of a drift may be the less probable, and still be followed
SERIAL_SCORE = 3.0  # standard deviations, under which the residuals' correlation could not gain that much
NOISE_RATIO_SPREAD = 4.0  # between instruments, about the same share of each one's variance
COVARIATE_VARIANCE = 1e9  # all but flat
OUTLIER_DECADES = 3.0  # an outlier's size is spread evenly over the logarithm, and over about this many decades
FIELD_TAILS = 4.0  # real fields have sharp events, so the variance of a prediction counts this much more against a row
MOST_ROUGHNESS = 100.0  # times that variance, which the field's bends may add; physics can foresee the sharpest bend
ROUGH_LENIENCY = 1.5  # of the threshold, beside a rough fit, whose residuals still hold some of the field
LOUD = 2.5  # standard deviations, at which a neighbour bears a suspect out
CHANCE = 0.05  # that independent errors put any loud rows as close together as those that pass for a real feature
SHARPEST = 20.0  # standard deviations from a fit without them; rows on sharp features have reached 14
STEEP = 3.0  # times the usual slope, from which a change is a step; a wave is nowhere 1.5 times as steep
OVERSHOOT = 1.0  # times a step, by which a row on it may lie beyond its ends; an event decays from its peak
GROSS = 6.0  # spreads of the neighbours, at which a row is held back before any fit
SCREENED_ROWS = 1500  # of a sample, to which a first reference is fitted
STRAYS = 1e-3  # the share of sound rows that a stream may hold back, for no more than a poor reference
MOST_REVIEWS = 4  # nearly all verdicts stand after two; more only pass borderline rows back and forth
UNCHANGED_NOISE = 2.0  # a factor of its variance, within which a fit with outliers is a good start for one without

# Bins, whose means stand for rows that share errors and are too many to hold.
FIRST_BINS = 1200  # of all series together; they double until they blur no detail
FEWEST_BINS = 30  # of one series. With more sensors than that allows, their offsets average out as noise does.
FEWEST_SHARES = 2  # of a station's rows; their difference tells the noise from what all of them share

# Double precision. Σ A_kk v_k times ε bounds the rounding error in a determinant.
STRONGEST = math.log(1e12)
UNSOLVABLE = math.log(1e13)  # beyond it the evidence is rounding error, and the optimiser steps back
LARGEST_EXCESS = math.log(1e3)  # with no physics, more only lets a basis mimic the waves that it lacks
SUMS_TOLERANCE = 1e-11  # of sums whose weights are not yet known; their errors are at frequencies of little variance
STEP = 1e-4  # of central differences in a parameter

# The optimiser.
TOLERANCE = 0.2  # a gain this small moves the fit by a fraction of its error bars
TOLERANCE_PER_FUNCTION = 1e-3  # and so does this much for each function, whose steps cost the most
APPROXIMATE_TOLERANCE = 0.03  # the same where the evidence itself is no more accurate
FORESEEN_TOLERANCE = 5e-5  # where steps need no solve; the few long waves, which fill the gaps, have little to gain
UNFORESEEN = 0.3  # of a gain that was foreseen without a solve, about what is then still to be had
LONGEST_STEP = 3.0  # in a logarithm; the objective is far from quadratic over more
HOPE = 5.0  # times what the next step promises, that all further steps together seldom gain
MOST_STEPS = 60  # five times what is usual

# Resolution.
LEAST_VARIANCE = 0.03  # of a wave that is kept; the rows would decide next to nothing of it
GROWTH = 2.0  # of the count of functions in one round, which costs eight times the last
LONGEST_LEAP = 50_000  # frequencies that join at once where the evidence is approximate, and its cost is linear
LEAST_GAIN = 0.3  # that new functions must promise to be tried; a fit that takes them for noise promises too little
SLOWEST_MODE = 0.18  # for those that round to zero; most of their variance is at the slow end
FACES_LEAVE = 0.3  # of the first functions, where exact solutions carry the field
WORTHWHILE = 3.0  # the least gain for which to grow again
WORTHWHILE_PER_DIMENSION = 0.1  # more, for each degree of freedom: less would move the fit by little of its error
SAME_NOISE = 0.02  # a change of its variance that more functions may bring by chance
IDLE_DIMENSION = 0.3  # degrees of freedom, under which a component does nothing for the rows
IDLE_SHARE = 1e-3  # of the readings' variance; an idle face with more stays, since it counts in the error bars
ROUGH_FUNCTIONS = 700  # of the fit without physics, from which the others start
CLEAR_SCORE = 4.0  # standard deviations of a score test, at which a second scale is tried
FIRST_REACH = {1: 20.5, 2: 8.5, 3: 4.3}  # modes on a torus of twice the width, which match smooth fields to 1e-5
FIRST_FUNCTIONS = 250  # the same in more dimensions
FIRST_FACE_FUNCTIONS = 30  # for each axis along a face
WIDEST_STRETCH = 4.0  # on a narrower torus, a smooth field would be drawn to the few waves that fit it
NARROW_STRETCH = 1.5  # the narrowest torus on which points within reach of both ends stay apart
SPARE_TURNS = 0.5  # beyond those that the rows decide, which the first frequencies must still hold on a wider torus
# Turns across the box, from which a field has room to return within half a width. In 3D a wide torus costs far more.
NARROW_FROM = {1: 12.0, 2: 12.0, 3: 2.5}

# Windows.
WINDOW_ROWS = 2000  # of the smallest; few enough to be held one by one, at a cost near that of its factor
FEWEST_WINDOW_ROWS = 15  # fewer cannot tell their noise from the field, and are left to the coarse fit
# Degrees of freedom, by the count of axes that are cut. With far fewer, much of a window's fit is spent on its edges.
WINDOW_DIMENSION = {1: 100.0, 2: 300.0, 3: 300.0}
LONG_TURNS = 100.0  # from which beliefs cost too much in one basis, though a few lines may hold the rows
WINDOW_MARGIN = 0.15  # of a cell's width, that its window reaches beyond it
WINDOW_RAMP = 0.1  # the same for the blend; it ends short of the window's edge, where the fit is the worst
WINDOW_GAIN = 0.8  # of the coarse fit's residual variance, that a first window must get under
FEWEST_CELLS = 3  # fewer windows would each be nearly the whole
CLEAR_SHARE = 1 / 8  # of the domain; where windows are smaller, a fit under beliefs does not try one basis first
COARSE_ROWS = 300  # of the fit that stands where no window does
MOST_WINDOWS = 5000
SLIVER = 1 / 30  # of the bounding box; clumps of rows that fill less each get a window
BORROWED_TOLERANCE = 2.0  # for each degree of freedom; a window keeps the pilot's prior unless its own promises more
BORROWED_GROWTH = 1.5  # of its functions, over those of the pilot
POOLED_WINDOWS = 6  # that estimate the unknowns
MOST_KEPT_FACTORS = 16  # of windows; more would make the memory grow by megabytes for each
BATCH_ROWS = 20_000_000  # that are copied into windows at once

# Systems and nonlinear equations.
START_ROWS = 3000  # of each observed quantity, to which a fit without physics is made first
QUIETEST = math.log(1e8)  # of the noise variance that such a fit leaves, over the least that physics may show
SCALE_SPREAD = 4.0  # of the log variance of a field, about that which balances its equations
LEVEL_VARIANCE = 10.0  # of a field's mean, over that of its variation
SYSTEM_FUNCTIONS = {1: 1600, 2: 4000, 3: 6400}  # of all fields together
FIRST_OF_MANY = 400  # functions of a field that needs many, from which its residuals show the way
READINGS_PER_FUNCTION = 5  # down to which the readings alone can choose the functions
UNSEEN_SIZES = (1.0, 3.0, 10.0, 30.0)  # of the readings, at which a field starts that would never leave zero
FLUX_FUNCTIONS = 300  # the fewest that can follow a jump
SYSTEM_STRETCH = (1.2, 1.5)  # of the torus where functions are many: along an axis of many turns, and the others
LAYER_SHARE = 0.5  # of the squared slopes, that a stretch around a layer must get under to be tried
LAYER_BREADTH = 0.3  # of the other axes, that a layer spans; whole strips would be stretched for the sake of a spot
FEWEST_LAYER_ROWS = 3  # suspects; fewer always line up
LAYER_COST = 20.0  # for its place and its width
SOURCE_BLUR = 2.5  # radians of the fastest wave, over which a point source with no known field is spread
PLACE_SCAN = 1500  # points at which the place of a source is tried
SETTLED = 0.5  # the square of a Gauss-Newton step, in standard errors, that ends the iteration
SETTLED_PER_DIMENSION = 1.5  # a doubling of the basis that gains less has moved the fit by under its error bars
LOOSE_SHARE = 0.01  # of an unknown's spread; a positive one with such a standard error is known to 3%
MOST_LINEARISATIONS = 40  # six are usual
MOST_TUNING = {1: 1e11, 2: 2.6e11, 3: 6e11}  # multiplications spent on the prior in one basis
SHORTEST_STEP = 1 / 256

# Error bars.
WIDEST_DOUBT = 2.0  # of a parameter; a first-order change of the fit means nothing further out
PROFILE_ERRORS = 4.0  # at which an unknown's profile is read; nearer in, it can be a narrow well in a broad valley
PROFILE_WIDENINGS = 4  # each of which may double that distance
# In a basis at its budget, an unknown errs by up to half of the change that would move the residual by its own size.
UNRESOLVED_SHARE = 0.25
FEWEST_SPARE_ROWS = 2.0  # below it, Student's law has no variance
TAIL_DEPTH = 1e-3  # of the least variance, down to which waves that are left out count

# Budgets. They bound time and memory, and unlike a clock they give the same fit on every machine.
MOST_EXACT = 2500  # functions, up to which the evidence is exact
MOST_BY_ROWS = 20_000  # the same where the rows are fewer, and their factor costs no more
MOST_FUNCTIONS = 250_000
LARGEST_GRID = {1: 1 << 23, 2: 1 << 23, 3: 1 << 24}  # of Fourier sums and FFTs
LARGEST_GRID_BEYOND = 500_000  # in more dimensions, where a ball fills little of its box
MOST_HELD_ROWS = 10_000  # up to which rows are used one by one, as waves from the faces need
MOST_WORK = 1e11  # multiplications, after which a further component must explain half of the residuals
MOST_WHITENING = 5e8  # multiplications; where a change of shared errors costs more, they are held while a basis grows
MOST_ROUNDS = 40
MOST_SEPARATE_TARGETS = 8
SCAN = 12  # points per unknown
FIRST_PASS = {1: 512, 2: 40, 3: 10}  # modes that cost little more than reading the rows, and seldom need a second pass
SPARE_MODES = 1.3  # the factor by which a later pass exceeds its need, for the same reason
ROWS_PER_SUM = 100  # for each Fourier sum; with fewer, a pass spends most of its time on its table
MOST_WAITING_ROWS = 1 << 20
STREAM_MODES = {1: 2048, 2: 64, 3: 14}
STREAM_FUNCTIONS = 2000  # in more dimensions
SURVEY_FUNCTIONS = 1 << 15
