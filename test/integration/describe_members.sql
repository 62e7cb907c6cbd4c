-- Each object of the extension, with all that an update script could get wrong about it.
SELECT pg_describe_object(classid, objid, 0), ARRAY[
    (SELECT description FROM pg_description WHERE (classoid, objoid, objsubid) = (classid, objid, 0)),
    (SELECT pg_get_functiondef(oid) || coalesce(ARRAY(SELECT unnest(proacl)::text ORDER BY 1)::text, '')
     FROM pg_proc WHERE (tableoid, oid) = (classid, objid)),
    (SELECT (evtevent, evtfoid::regproc, evtenabled, evttags)::text
     FROM pg_event_trigger WHERE (tableoid, oid) = (classid, objid))] || ARRAY(
    SELECT part FROM pg_class c, LATERAL (
        SELECT (relkind, relpersistence, relreplident, reloptions, pg_get_viewdef(c.oid),
                ARRAY(SELECT unnest(coalesce(relacl, acldefault('r', relowner)))::text ORDER BY 1),
                extcondition[array_position(extconfig, c.oid)])::text
        UNION ALL
        SELECT (attnum, attname, format_type(atttypid, atttypmod), attcollation, attnotnull, attstorage,
                attstattarget, ARRAY(SELECT unnest(attacl)::text ORDER BY 1),
                pg_get_expr(adbin, adrelid), col_description(c.oid, attnum))::text
        FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
        WHERE attrelid = c.oid AND attnum > 0
        UNION ALL SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = c.oid
        UNION ALL SELECT conname || pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid
        UNION ALL SELECT pg_get_triggerdef(oid) || tgenabled::text FROM pg_trigger
                  WHERE tgrelid = c.oid AND NOT tgisinternal
        UNION ALL SELECT (polname, polcmd, pg_get_expr(polqual, polrelid), relrowsecurity)::text
                  FROM pg_policy WHERE polrelid = c.oid
    ) AS parts (part) WHERE (c.tableoid, c.oid) = (classid, objid) ORDER BY 1)
FROM pg_depend JOIN pg_extension e ON (refclassid, refobjid) = (e.tableoid, e.oid)
WHERE deptype = 'e' AND extname = 'kproducer'
