#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/host.h"
#include "kafka/sasl/scratch.h"

typedef struct ScratchBlock
{
	struct ScratchBlock *next;
	size_t size;
	char data[];
} ScratchBlock;

void *
scratch_alloc(Scratch *scratch, size_t size)
{
	ScratchBlock *block = host_alloc_zero(sizeof(ScratchBlock) + size + 1);

	block->size = size;
	block->next = scratch->blocks;
	scratch->blocks = block;
	return block->data;
}

char *
scratch_format(Scratch *scratch, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	size_t len = (size_t) vsnprintf(NULL, 0, format, arguments);
	va_end(arguments);

	char *text = scratch_alloc(scratch, len);

	va_start(arguments, format);
	(void) vsnprintf(text, len + 1, format, arguments);
	va_end(arguments);
	return text;
}

char *
scratch_base64(Scratch *scratch, const void *data, size_t len)
{
	unsigned char *text = scratch_alloc(scratch, (len + 2) / 3 * 4);

	EVP_EncodeBlock(text, data, (int) len);
	return (char *) text;
}

Bytes
scratch_unbase64(Scratch *scratch, const char *text)
{
	size_t text_len = strlen(text);
	unsigned char *data = scratch_alloc(scratch, text_len);
	int len = EVP_DecodeBlock(data, (const unsigned char *) text, (int) text_len);

	if (len <= 0)
		return NULL_BYTES;

	/* OpenSSL counts the padding. */
	len -= (text[text_len - 1] == '=') + (text[text_len - 2] == '=');
	return (Bytes){(const char *) data, len};
}

char *
scratch_hex(Scratch *scratch, const uint8_t *data, size_t len)
{
	char *text = scratch_alloc(scratch, 2 * len);

	for (size_t i = 0; i < len; i++)
		(void) snprintf(text + 2 * i, 3, "%02x", data[i]);
	return text;
}

char *
scratch_escape(Scratch *scratch, const char *text, const char *prefix, bool (*keep)(char))
{
	size_t width = strlen(prefix) + 2;
	char *escaped = scratch_alloc(scratch, strlen(text) * width);

	for (char *out = escaped; *text; text++)
	{
		if (keep(*text))
			*out++ = *text;
		else
			out += snprintf(out, width + 1, "%s%02X", prefix, (unsigned char) *text);
	}
	return escaped;
}

void
scratch_free(Scratch *scratch)
{
	while (scratch->blocks)
	{
		ScratchBlock *block = scratch->blocks;

		scratch->blocks = block->next;
		OPENSSL_cleanse(block->data, block->size);
		host_free(block);
	}
}
