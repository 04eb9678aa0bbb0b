package chance

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"slices"
	"strings"
	"text/template"
	"time"
)

// Certificate has both parts as PEM.
type Certificate struct{ Cert, Key string }

// order is what a chart asks of a certificate.
type order struct {
	name           string
	addresses, dns []any
	days           int
	isAuthority    bool
	key            string
	issuer         *Certificate
}

func (draws *Draws) certificateFunctions() template.FuncMap {
	return template.FuncMap{
		"genPrivateKey":   draws.privateKey,
		"buildCustomCert": customCertificate,
		"genCA": func(name string, days int) (Certificate, error) {
			return draws.certificate(order{name: name, days: days, isAuthority: true})
		},
		"genCAWithKey": func(name string, days int, key string) (Certificate, error) {
			return draws.certificate(order{name: name, days: days, isAuthority: true, key: key})
		},
		"genSelfSignedCert": func(name string, addresses, dns []any, days int) (Certificate, error) {
			return draws.certificate(order{name: name, addresses: addresses, dns: dns, days: days})
		},
		"genSelfSignedCertWithKey": func(name string, addresses, dns []any, days int, key string) (Certificate, error) {
			return draws.certificate(order{name: name, addresses: addresses, dns: dns, days: days, key: key})
		},
		"genSignedCert": func(name string, addresses, dns []any, days int, issuer Certificate) (Certificate, error) {
			return draws.certificate(order{name: name, addresses: addresses, dns: dns, days: days, issuer: &issuer})
		},
		"genSignedCertWithKey": func(name string, addresses, dns []any, days int, issuer Certificate, key string) (Certificate, error) {
			return draws.certificate(order{name: name, addresses: addresses, dns: dns, days: days, issuer: &issuer, key: key})
		},
	}
}

// rsaKey comes from the host, since finding primes here would take seconds in every render.
func (draws *Draws) rsaKey(site string, bits int) (key string, made time.Time) {
	preamble, key, _ := strings.Cut(draws.RSAKey(fmt.Sprint("rsa-", bits, "-", Digest(site))), "\n")
	made, _ = time.Parse(time.RFC3339, strings.TrimPrefix(preamble, "Made "))
	return key, made
}

func (draws *Draws) privateKey(algorithm string) (key string, err error) {
	site := draws.site("key", algorithm)
	switch algorithm {
	case "", "rsa":
		key, _ = draws.rsaKey(site, 4096)
	case "ecdsa":
		scalar := read(draws.stream(site, 0), 32)
		// The curve's order is just short of 2^256.
		scalar[0] = min(scalar[0], 0xfe)
		var private *ecdsa.PrivateKey
		if private, err = ecdsa.ParseRawPrivateKey(elliptic.P256(), scalar); err == nil {
			key, err = asPEM("EC PRIVATE KEY")(x509.MarshalECPrivateKey(private))
		}
	case "ed25519":
		key, err = asPEM("PRIVATE KEY")(x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(read(draws.stream(site, 0), ed25519.SeedSize))))
	default:
		err = fmt.Errorf("a key of the type %q isn't supported; rsa, ecdsa and ed25519 are", algorithm)
	}
	return draws.keptOr(site, key), err
}

func asPEM(label string) func([]byte, error) (string, error) {
	return func(content []byte, err error) (string, error) {
		return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: content})), err
	}
}

func (draws *Draws) keptOr(site, text string) string {
	if kept, isKept := draws.kept[site]; isKept {
		text = kept
	}
	draws.drawn = append(draws.drawn, drawn{site, text, true})
	return text
}

// certificate signs only in the first pass. In a later one the issuer may be a kept one, whose key is lost.
func (draws *Draws) certificate(wanted order) (_ Certificate, err error) {
	site := draws.site("certificate", wanted.isAuthority, wanted.issuer != nil)
	made, isMade := draws.certificates[site]
	if !isMade {
		// The key's age dates the certificate, so that one which is new to an old parent isn't born expired.
		key, start := draws.rsaKey(site, 2048)
		if wanted.key == "" {
			wanted.key = key
		}
		if key == "" || (wanted.issuer != nil && wanted.issuer.Key == "") {
			return Certificate{}, nil
		}
		made.Key = wanted.key
		if made.Cert, err = wanted.sign(new(big.Int).SetBytes(read(draws.stream(site, 0), 16)), start); err != nil {
			return Certificate{}, err
		}
		draws.certificates[site] = made
	}
	return Certificate{draws.keptOr(site+" certificate", made.Cert), draws.keptOr(site+" key", made.Key)}, nil
}

func (wanted order) sign(serial *big.Int, start time.Time) (string, error) {
	subject := &x509.Certificate{
		SerialNumber: serial, Subject: pkix.Name{CommonName: wanted.name}, NotBefore: start, NotAfter: start.AddDate(0, 0, wanted.days),
		KeyUsage:    x509.KeyUsageKeyEncipherment | x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
		IsCA:        wanted.isAuthority, BasicConstraintsValid: true,
	}
	if wanted.isAuthority {
		subject.KeyUsage |= x509.KeyUsageCertSign
	}
	for _, name := range wanted.dns {
		subject.DNSNames = append(subject.DNSNames, fmt.Sprint(name))
	}
	for _, text := range wanted.addresses {
		address := net.ParseIP(fmt.Sprint(text))
		if address == nil {
			return "", fmt.Errorf("%v isn't an IP address", text)
		}
		subject.IPAddresses = append(subject.IPAddresses, address)
	}
	key, err := parseKey(wanted.key)
	issuer, issuerKey := subject, key
	if err == nil && wanted.issuer != nil {
		if issuer, err = parseCertificate(wanted.issuer.Cert); err == nil {
			issuerKey, err = parseKey(wanted.issuer.Key)
		}
	}
	if err != nil {
		return "", err
	}
	// With no source of randomness, every kind of key gives the same signature each time.
	return asPEM("CERTIFICATE")(x509.CreateCertificate(nil, subject, issuer, key.Public(), issuerKey))
}

func customCertificate(certificate, key string) (Certificate, error) {
	decodedCertificate, certificateError := base64.StdEncoding.DecodeString(certificate)
	decodedKey, keyError := base64.StdEncoding.DecodeString(key)
	custom := Certificate{string(decodedCertificate), string(decodedKey)}
	if certificateError != nil || keyError != nil {
		return custom, errors.New("the certificate and its key must be base64")
	}
	_, certificateError = parseCertificate(custom.Cert)
	_, keyError = parseKey(custom.Key)
	return custom, errors.Join(certificateError, keyError)
}

func parseCertificate(text string) (*x509.Certificate, error) {
	block, _ := pem.Decode([]byte(text))
	if block == nil {
		return nil, errors.New("the certificate isn't PEM")
	}
	return x509.ParseCertificate(block.Bytes)
}

func parseKey(text string) (crypto.Signer, error) {
	block, _ := pem.Decode([]byte(text))
	switch {
	case block == nil:
		return nil, errors.New("the key isn't PEM")
	case block.Type == "RSA PRIVATE KEY":
		return x509.ParsePKCS1PrivateKey(block.Bytes)
	case block.Type == "EC PRIVATE KEY":
		return x509.ParseECPrivateKey(block.Bytes)
	}
	key, err := x509.ParsePKCS8PrivateKey(block.Bytes)
	if signer, canSign := key.(crypto.Signer); canSign {
		return signer, nil
	}
	return nil, errors.Join(errors.New("the key can't sign"), err)
}

// canReplace tells whether a key or a certificate that is in use does what the newly made one would.
func canReplace(inUse, made string) bool {
	wanted, err := parseCertificate(made)
	if err != nil {
		return strings.Contains(inUse, "PRIVATE KEY-----")
	}
	found, err := parseCertificate(inUse)
	return err == nil && found.Subject.CommonName == wanted.Subject.CommonName &&
		slices.Equal(slices.Sorted(slices.Values(found.DNSNames)), slices.Sorted(slices.Values(wanted.DNSNames))) &&
		slices.EqualFunc(found.IPAddresses, wanted.IPAddresses, net.IP.Equal)
}
