/* PostgreSQL's geometric types as Debezium's structs. */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "utils/geo_decls.h"

#include "capture/formats/debezium_types.h"
#include "serialize/buffer.h"

/* Well-known binary. */
#define WKB_LITTLE_ENDIAN 1
#define WKB_POINT 1
#define WKB_LINE_STRING 2
#define WKB_POLYGON 3

#define DOUBLE_FIELD(name) FIELD("double", "false", name)
#define SRID_FIELD FIELD("int32", "true", "srid")
#define POINT_STRUCT                                                                               \
	STRUCT(DOUBLE_FIELD("x") "," DOUBLE_FIELD("y") "," FIELD("bytes", "true", "wkb") "," SRID_FIELD)
#define POINT_DETAIL NAMED("io.debezium.data.geometry.Point") ",\"doc\":\"Geometry (POINT)\""
#define REQUIRED_STRING "{" TYPE("string") ",\"optional\":false}"
#define EXTENSIONS_FIELD                                                                           \
	"{" TYPE("map") ",\"keys\":" REQUIRED_STRING ",\"values\":" REQUIRED_STRING                    \
					",\"optional\":true,\"field\":\"extensions\"}"

static void
put_little_endian(StringInfo wkb, uint64 number, int size)
{
	for (int i = 0; i < size; i++, number >>= BITS_PER_BYTE)
		buffer_put_char(wkb, (char) number);
}

static void
put_coordinate(StringInfo wkb, double coordinate)
{
	uint64 bits;

	memcpy(&bits, &coordinate, sizeof(bits));
	put_little_endian(wkb, bits, sizeof(bits));
}

static void
write_wkb(StringInfo out, int kind, const Point *points, int count)
{
	bool closing = kind == WKB_POLYGON &&
				   (points[0].x != points[count - 1].x || points[0].y != points[count - 1].y);
	StringInfo wkb = makeStringInfo();

	buffer_put_char(wkb, WKB_LITTLE_ENDIAN);
	put_little_endian(wkb, kind, sizeof(uint32));
	if (kind == WKB_POLYGON)
		put_little_endian(wkb, 1, sizeof(uint32)); /* rings */
	if (kind != WKB_POINT)
		put_little_endian(wkb, count + closing, sizeof(uint32));
	for (int i = 0; i < count + closing; i++)
	{
		put_coordinate(wkb, points[i % count].x);
		put_coordinate(wkb, points[i % count].y);
	}
	buffer_put_literal(out, "\"wkb\":");
	write_debezium_binary(out, buffer_since(wkb, 0), false);
	buffer_put_literal(out, ",\"srid\":null");
}

static void
write_member(StringInfo out, const char *opening, double value)
{
	appendStringInfoString(out, opening);
	write_java_double(out, value);
}

static void
write_point(StringInfo out, const Point *point)
{
	write_member(out, "{\"x\":", point->x);
	write_member(out, ",\"y\":", point->y);
	buffer_put_char(out, ',');
	write_wkb(out, WKB_POINT, point, 1);
	buffer_put_char(out, '}');
}

static void
write_figure(StringInfo out, int kind, const Point *points, int count, const char *name,
			 const char *more)
{
	buffer_put_char(out, '{');
	write_wkb(out, kind, points, count);
	appendStringInfo(out, ",\"extensions\":{\"type\":\"%s\"%s}}", name, more);
}

static void
write_box(StringInfo out, const BOX *box)
{
	const Point corners[] = {
		box->high, {box->high.x, box->low.y}, box->low, {box->low.x, box->high.y}, box->high};

	write_figure(out, WKB_POLYGON, corners, lengthof(corners), "box", "");
}

void
write_debezium_geometry(StringInfo out, Oid type, Datum value)
{
	if (type == POINTOID)
		write_point(out, DatumGetPointP(value));
	else if (type == BOXOID)
		write_box(out, DatumGetBoxP(value));
	else if (type == LSEGOID)
		write_figure(out, WKB_LINE_STRING, DatumGetLsegP(value)->p, 2, "lseg", "");
	else if (type == PATHOID)
	{
		const PATH *path = DatumGetPathP(value);

		write_figure(out, WKB_LINE_STRING, path->p, path->npts, "path",
					 path->closed ? ",\"closed\":\"true\"" : ",\"closed\":\"false\"");
	}
	else if (type == POLYGONOID)
	{
		const POLYGON *polygon = DatumGetPolygonP(value);

		write_figure(out, WKB_POLYGON, polygon->p, polygon->npts, "polygon", "");
	}
	else if (type == CIRCLEOID)
	{
		buffer_put_literal(out, "{\"center\":");
		write_point(out, &DatumGetCircleP(value)->center);
		write_member(out, ",\"radius\":", DatumGetCircleP(value)->radius);
		buffer_put_char(out, '}');
	}
	else
	{
		write_member(out, "{\"a\":", DatumGetLineP(value)->A);
		write_member(out, ",\"b\":", DatumGetLineP(value)->B);
		write_member(out, ",\"c\":", DatumGetLineP(value)->C);
		buffer_put_char(out, '}');
	}
}

/* The figures that Debezium puts where it does not know a value. */
static const char *
zero_of(Oid type)
{
	const Point square[] = {{0, 0}, {0, 1}, {1, 1}, {1, 0}};
	const Point triangle[] = {{0, 0}, {1, 0}, {0, 1}};
	StringInfo json = makeStringInfo();

	if (type == BOXOID)
		write_figure(json, WKB_POLYGON, square, lengthof(square), "box", "");
	else if (type == POLYGONOID)
		write_figure(json, WKB_POLYGON, triangle, lengthof(triangle), "polygon", "");
	else if (type == LSEGOID || type == PATHOID)
		write_figure(json, WKB_LINE_STRING, triangle, 2, type == LSEGOID ? "lseg" : "path", "");
	else if (type == LINEOID)
		write_debezium_geometry(json, type, PointerGetDatum(&((LINE){0, 1, 0})));
	else /* a circle begins with a point */
		write_debezium_geometry(json, type, PointerGetDatum(&((CIRCLE){{0, 0}, 0})));
	return pnstrdup(json->data, json->len);
}

DebeziumType
debezium_geometry_type(Oid oid)
{
	DebeziumType type = {AS_GEOMETRY, .zero = zero_of(oid)};

	if (oid == POINTOID)
	{
		type.schema_type = POINT_STRUCT;
		type.schema_detail = POINT_DETAIL;
	}
	else if (oid == CIRCLEOID)
	{
		type.schema_type = STRUCT("{" POINT_STRUCT ",\"optional\":false" POINT_DETAIL
								  ",\"field\":\"center\"}," DOUBLE_FIELD("radius"));
		type.schema_detail =
			NAMED("io.debezium.data.geometry.Circle") ",\"doc\":\"Geometry (CIRCLE)\"";
	}
	else if (oid == LINEOID)
	{
		type.schema_type = STRUCT(DOUBLE_FIELD("a") "," DOUBLE_FIELD("b") "," DOUBLE_FIELD("c"));
		type.schema_detail = NAMED("io.debezium.data.geometry.Line") ",\"doc\":\"Geometry (LINE)\"";
	}
	else
	{
		type.schema_type =
			STRUCT(FIELD("bytes", "false", "wkb") "," SRID_FIELD "," EXTENSIONS_FIELD);
		type.schema_detail =
			",\"name\":\"io.debezium.data.geometry.Geometry\",\"version\":2,\"doc\":\"Geometry\"";
	}
	return type;
}
