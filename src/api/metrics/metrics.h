/* The metrics that SQL shows, and how each is read from a Series. */
#ifndef API_METRICS_METRICS_H
#define API_METRICS_METRICS_H

#include "outbox/workers/metrics.h"

/* Rates, averages and maxima are over the recent windows; the rest count from the server's start.
 */
typedef enum Statistic
{
	STATISTIC_SUM,
	STATISTIC_COUNT,
	STATISTIC_SUM_RATE,
	STATISTIC_COUNT_RATE,
	STATISTIC_AVERAGE,
	STATISTIC_MAXIMUM,
	STATISTIC_LEVEL,
	STATISTIC_AGE /* of a level that is a time */
} Statistic;

typedef enum MetricScope
{
	SCOPE_ANY,
	SCOPE_WHOLE,  /* only of the whole producer */
	SCOPE_SUBJECT /* only of a topic or a broker */
} MetricScope;

typedef struct Metric
{
	const char *name;
	SeriesKind kind;
	int index; /* of the quantity or the level */
	Statistic statistic;
	const char *description;
	double scale; /* 0 for 1 */
	MetricScope scope;
} Metric;

/* Ends with a NULL name. */
extern const Metric metric_table[];

#endif
